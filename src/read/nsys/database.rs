//! Read-only access to an export in which any table, and most columns, may be missing.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, Rows, Statement};
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};

/// A table that is asked for these is of no use without them.
const REQUIRED_COLUMNS: [&str; 2] = ["start", "end"];

pub struct Database {
    connection: Connection,
    /// The file that the user named.
    shown_as: PathBuf,
    /// Views are left out: one could run for ever.
    tables: FxHashSet<String>,
}

/// Columns by name. One that the table lacks reads as NULL.
pub struct Query<'a, const N: usize, const M: usize> {
    pub table: &'a str,
    pub integers: [&'a str; N],
    pub others: [&'a str; M],
}

impl Database {
    pub fn open(file: &Path, shown_as: &Path) -> Result<Self> {
        check_length(file).map_err(|cause| Error::input(shown_as, cause))?;
        // An absolute path cannot be taken for a `file:` address.
        let file = std::path::absolute(file).map_err(|cause| Error::input(shown_as, cause))?;
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(file, flags)?;
            connection.pragma_update(None, "trusted_schema", false)?;
            let tables = connection
                .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
                .query_map([], |row| row.get(0))?
                .collect::<rusqlite::Result<_>>()?;
            Ok(Self {
                connection,
                shown_as: shown_as.to_owned(),
                tables,
            })
        };
        open().map_err(|cause| failure(shown_as, cause))
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::input(&self.shown_as, cause)
    }

    pub fn shown_as(&self) -> &Path {
        &self.shown_as
    }

    /// Found without a scan, and too high if rows were deleted.
    pub fn estimate_rows(&self, table: &str) -> u64 {
        let sql = format!("SELECT max(rowid) FROM {table}");
        let rows = self.has(table).then(|| {
            self.connection
                .query_row(&sql, [], |row| row.get::<_, i64>(0))
        });
        rows.and_then(|rows| rows.ok()).unwrap_or(0).max(0) as u64
    }

    pub fn each<const N: usize, const M: usize>(
        &self,
        query: Query<N, M>,
        visit: impl FnMut([Option<i64>; N], [ValueRef; M]) -> Result<()>,
    ) -> Result<()> {
        self.each_where(query, "", visit)
    }

    /// `clauses` follows `FROM table`, and may use the query's columns.
    pub fn each_where<const N: usize, const M: usize>(
        &self,
        query: Query<N, M>,
        clauses: &str,
        mut visit: impl FnMut([Option<i64>; N], [ValueRef; M]) -> Result<()>,
    ) -> Result<()> {
        if !self.has(query.table) {
            return Ok(());
        }
        let failed = |cause| failure(&self.shown_as, cause);
        let mut statement = self.prepare(&query, clauses)?;
        let mut rows = statement.query([]).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let other = |column| row.get_ref(N + column).unwrap_or(ValueRef::Null);
            visit(self.integers(&query, row)?, std::array::from_fn(other))?;
        }
        Ok(())
    }

    /// The rows of several tables, each with its table's name, merged by their first column.
    /// Nothing is sorted, so they are as close to in order as the tables are.
    pub fn each_merged<const N: usize>(
        &self,
        queries: &[Query<N, 0>],
        mut visit: impl FnMut(&str, [Option<i64>; N]) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause| failure(&self.shown_as, cause);
        let present = queries.iter().filter(|query| self.has(query.table));
        let statements = present.map(|query| Ok((query, self.prepare(query, "")?)));
        let mut statements = statements.collect::<Result<Vec<_>>>()?;
        let next = |query: &Query<N, 0>, rows: &mut Rows| {
            let row = rows.next().map_err(failed)?;
            row.map(|row| self.integers(query, row)).transpose()
        };
        let mut cursors = Vec::new();
        for (query, statement) in &mut statements {
            let mut rows = statement.query([]).map_err(failed)?;
            cursors.extend(next(query, &mut rows)?.map(|head| (head, *query, rows)));
        }
        while let Some(least) = (0..cursors.len()).min_by_key(|&at| cursors[at].0[0]) {
            let (head, query, rows) = &mut cursors[least];
            visit(query.table, *head)?;
            match next(query, rows)? {
                Some(row) => *head = row,
                None => drop(cursors.remove(least)),
            }
        }
        Ok(())
    }

    fn prepare<const N: usize, const M: usize>(
        &self,
        query: &Query<N, M>,
        clauses: &str,
    ) -> Result<Statement<'_>> {
        let table = query.table;
        let columns = self.select_list(table, query.integers.iter().chain(&query.others))?;
        let sql = format!("SELECT {columns} FROM {table} {clauses}");
        let statement = self.connection.prepare(&sql);
        statement.map_err(|cause| failure(&self.shown_as, cause))
    }

    fn integers<const N: usize, const M: usize>(
        &self,
        query: &Query<N, M>,
        row: &Row,
    ) -> Result<[Option<i64>; N]> {
        let mut integers = [None; N];
        for (column, integer) in integers.iter_mut().enumerate() {
            *integer = row.get(column).map_err(|_| {
                let (table, name) = (query.table, query.integers[column]);
                self.error(format_args!("a value of {table}.{name} is not an integer"))
            })?;
        }
        Ok(integers)
    }

    fn select_list<'a>(
        &self,
        table: &str,
        wanted: impl Iterator<Item = &'a &'a str>,
    ) -> Result<String> {
        let everything = self.connection.prepare(&format!("SELECT * FROM {table}"));
        let everything = everything.map_err(|cause| failure(&self.shown_as, cause))?;
        let terms = wanted.map(|&name| match everything.column_index(name) {
            Ok(_) => Ok(format!("[{name}]")),
            Err(_) if REQUIRED_COLUMNS.contains(&name) => {
                Err(self.error(format_args!("its table {table} has no column `{name}`")))
            }
            Err(_) => Ok(format!("NULL AS [{name}]")),
        });
        Ok(terms.collect::<Result<Vec<_>>>()?.join(", "))
    }
}

/// A cell's text. Programs may put any bytes in a name.
pub fn text(cell: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match cell {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
        _ => None,
    }
}

/// The low half of a number that nsys holds in 32 bits.
pub fn small(cell: Option<i64>) -> u32 {
    cell.unwrap_or(0) as u32
}

fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::input(
            path,
            format_args!("it is damaged ({cause}); export it again"),
        ),
        _ => Error::input(path, cause),
    }
}

/// SQLite reads the missing end of a last page as zeros, so it does not notice every cut.
fn check_length(path: &Path) -> std::io::Result<()> {
    let cut_off = |detail| std::io::Error::other(format!("it is cut off: {detail}"));
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut header = [0; 100];
    file.read_exact(&mut header)
        .map_err(|_| cut_off("it ends within its header".to_owned()))?;
    let page_bytes = match u16::from_be_bytes([header[16], header[17]]) {
        1 => 1 << 16,
        bytes => u64::from(bytes),
    };
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
    let expected = page_bytes * u64::from(pages);
    if length < expected {
        return Err(cut_off(format!("it has {length} of {expected} bytes")));
    }
    Ok(())
}
