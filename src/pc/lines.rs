//! The source line of each instruction in a cubin, from its DWARF line table.
//!
//! General DWARF tools miss two things. Every function starts at address 0 of a section of its own,
//! so the table means nothing until it is relocated. And inlining is told by an opcode of NVIDIA's.

use std::rc::Rc;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction,
    LineProgramHeader, LineRow, LittleEndian,
};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Its first operand is the row of the sequence, from 1, that holds the call. 0 ends the inlining.
const INLINED_CALL: DwLne = DwLne(0x90);
const MAX_INLINE_DEPTH: usize = 64;
/// A larger table is not read. Its rows could take 40 times as much memory.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// `PATH_MAX`. Code from a file with a longer name has no line.
const MAX_PATH_BYTES: usize = 4096;
/// Any number of entries can share a long name, so names are read only up to this many times the
/// cubin's size.
const NAME_BYTES_PER_BYTE: usize = 16;
/// A section's addresses start at its index shifted by this.
const SECTION_SHIFT: u32 = 32;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SourceLine {
    pub file: Rc<str>,
    pub line: u32,
}

impl SourceLine {
    /// Such as `gemm.cu:12`.
    pub fn short(&self) -> String {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        format!("{name}:{}", self.line)
    }
}

#[derive(Default)]
pub struct LineTable<'a> {
    functions: FxHashMap<&'a [u8], u64>,
    rows: Vec<Row>,
    /// Positions in `rows`, by address. Of rows at one address, the innermost comes last.
    by_address: Vec<usize>,
}

struct Row {
    address: u64,
    /// `None` at the end of a sequence, and for code of no line.
    source: Option<SourceLine>,
    /// An earlier position in `rows`.
    call: Option<usize>,
}

/// How many more bytes of names may be read.
struct NameBudget(usize);

impl NameBudget {
    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.0 = self.0.checked_sub(bytes)?;
        Some(())
    }
}

impl<'a> LineTable<'a> {
    /// Has whatever can be read, which may be nothing.
    pub fn of(cubin: &'a [u8]) -> Self {
        let mut table = Self::default();
        table.read(cubin);
        table.by_address = (0..table.rows.len()).collect();
        let rows = &table.rows;
        let order = |&position: &usize| (rows[position].address, rows[position].source.is_some());
        table.by_address.sort_by_key(order);
        table
    }

    /// The instruction's line, and then each call that it was inlined into. Empty if unknown.
    pub fn lines(&self, function: &str, offset: u64) -> Vec<SourceLine> {
        let start = self.functions.get(function.as_bytes());
        let innermost = start.and_then(|start| {
            let address = start.checked_add(offset)?;
            let is_before = |&position: &usize| self.rows[position].address <= address;
            let after = self.by_address.partition_point(is_before);
            let row = &self.rows[*self.by_address[..after].last()?];
            (row.address >> SECTION_SHIFT == start >> SECTION_SHIFT).then_some(row)
        });
        let rows = std::iter::successors(innermost, |row| Some(&self.rows[row.call?]));
        let lines = rows.take(MAX_INLINE_DEPTH);
        lines.map_while(|row| row.source.clone()).collect()
    }

    fn read(&mut self, cubin: &'a [u8]) -> Option<()> {
        let elf = ElfFile64::<Endianness>::parse(cubin).ok()?;
        let mut budget = NameBudget(cubin.len().saturating_mul(NAME_BYTES_PER_BYTE));
        let section = relocated_lines(&elf, &mut budget)?;
        for symbol in elf.symbols() {
            // A name with no end is found out only by reading all the rest.
            let name = symbol.name_bytes().ok()?;
            budget.spend(name.len())?;
            self.functions
                .extend(address_of(&symbol).map(|start| (name, start)));
        }
        let mut offset = 0;
        while offset < section.len() {
            let programs = DebugLine::new(&section, LittleEndian);
            let program = programs.program(DebugLineOffset(offset), 8, None, None);
            let mut program = program.ok()?;
            let header = program.header().clone();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();

            let mut files = FxHashMap::default();
            let (mut state, mut first_row, mut call) =
                (LineRow::new(&header), self.rows.len(), None);
            let mut instructions = header.instructions();
            while let Some(instruction) = instructions.next_instruction(&header).ok()? {
                if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                    let number = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
                    let earlier = (1..=self.rows.len() - first_row).contains(&number);
                    call = earlier.then(|| first_row + number - 1);
                }
                if !state.execute(instruction, &mut program).ok()? {
                    continue;
                }
                let name = || file_name(program.header(), state.file_index(), &mut budget);
                let file = files.entry(state.file_index()).or_insert_with(name);
                let line = state.line().and_then(|it| it.get().try_into().ok());
                let source = file.clone().zip(line).filter(|_| !state.end_sequence());
                self.rows.push(Row {
                    address: state.address(),
                    source: source.map(|(file, line)| SourceLine { file, line }),
                    call,
                });
                if state.end_sequence() {
                    (first_row, call) = (self.rows.len(), None);
                }
                state.reset(&header);
            }
        }
        Some(())
    }
}

fn address_of<'a>(symbol: &impl ObjectSymbol<'a>) -> Option<u64> {
    ((symbol.section_index()?.0 as u64) << SECTION_SHIFT).checked_add(symbol.address())
}

/// Each relocation of the line table is the 64-bit address at which a sequence begins.
fn relocated_lines(elf: &ElfFile64<Endianness>, budget: &mut NameBudget) -> Option<Vec<u8>> {
    let mut named = elf.sections().map_while(|section| {
        let name = section.name_bytes().ok()?;
        budget.spend(name.len()).map(|()| (name, section))
    });
    let section = named.find_map(|(name, it)| (name == b".debug_line").then_some(it));
    let section = section.filter(|it| it.size() <= MAX_TABLE_BYTES)?;
    let mut bytes = section.data().ok()?.to_vec();
    // More would overlap, and any number of sections can repeat one list of them.
    for (offset, relocation) in section.relocations().take(bytes.len() / size_of::<u64>()) {
        let RelocationTarget::Symbol(symbol) = relocation.target() else {
            continue;
        };
        let Some(start) = address_of(&elf.symbol_by_index(symbol).ok()?) else {
            continue;
        };
        let field = bytes.get_mut(offset as usize..)?.first_chunk_mut()?;
        let addend = match relocation.has_implicit_addend() {
            true => i64::from_le_bytes(*field),
            false => relocation.addend(),
        };
        *field = start.wrapping_add_signed(addend).to_le_bytes();
    }
    Some(bytes)
}

fn file_name(
    header: &LineProgramHeader<Bytes>,
    index: u64,
    budget: &mut NameBudget,
) -> Option<Rc<str>> {
    let text = |value| match value {
        AttributeValue::<Bytes>::String(text) => Some(text.slice()),
        _ => None,
    };
    let file = header.file(index)?;
    let name = text(file.path_name())?;
    let directory = file.directory(header).and_then(text);
    let directory = directory.filter(|_| !name.starts_with(b"/"));
    let bytes = directory.map_or(0, <[u8]>::len) + name.len();
    budget.spend((bytes < MAX_PATH_BYTES).then_some(bytes)?)?;
    let parts = Vec::from_iter(directory.into_iter().chain([name]));
    Some(String::from_utf8_lossy(&parts.join(&b'/')).into())
}
