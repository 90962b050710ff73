//! How to get from a frame to its caller: one row of an unwind table, in a form quick to apply.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, NativeEndian, Operation,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::registers::Registers;
use crate::thread_stack::LiveStack;

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

#[derive(Clone, Copy)]
enum Base {
    StackPointer,
    FramePointer,
    /// DWARF's canonical frame address: the caller's stack pointer.
    FrameTop,
}

#[derive(Clone, Copy)]
struct Place(Base, i32);

#[derive(Clone, Copy)]
pub struct Rule {
    top: Place,
    /// The top is stored at that place, as in signal frames and those that realign the stack.
    top_is_stored: bool,
    return_address: Place,
    /// `None` if the function leaves the register alone.
    frame_pointer: Option<Place>,
}

impl Rule {
    /// The guess for code without tables. Most code generators keep a frame pointer.
    pub const FRAME_POINTER: Self = Self {
        top: Place(Base::FramePointer, 16),
        top_is_stored: false,
        return_address: Place(Base::FrameTop, -8),
        frame_pointer: Some(Place(Base::FrameTop, -16)),
    };

    /// The caller's registers. `None` if the rule leads off the stack, or not up it.
    #[inline]
    pub fn apply(&self, registers: Registers, stack: &LiveStack) -> Option<Registers> {
        let address = |Place(base, offset), top: u64| {
            let base = match base {
                Base::StackPointer => registers.stack_pointer,
                Base::FramePointer => registers.frame_pointer,
                Base::FrameTop => top,
            };
            base.wrapping_add_signed(offset.into())
        };
        let mut top = address(self.top, 0);
        if self.top_is_stored {
            top = stack.word(top)?;
        }
        let return_address = stack.word(address(self.return_address, top))?;
        let frame_pointer = match self.frame_pointer {
            Some(place) => stack.word(address(place, top))?,
            None => registers.frame_pointer,
        };
        (top > registers.stack_pointer).then_some(Registers {
            return_address: return_address & Registers::ADDRESS_MASK,
            stack_pointer: top,
            frame_pointer,
        })
    }
}

/// Reads the rule for `address` from the table that `index`, an `.eh_frame_hdr`, points to.
/// `mapped_from` gives the module's bytes from an address to the end of its segment.
///
/// `None` if there is no usable rule, and `Some(None)` for a thread's outermost frame.
pub fn read<'a>(
    address: u64,
    index: u64,
    mapped_from: impl Fn(u64) -> Option<&'a [u8]>,
) -> Option<Option<Rule>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(index);
    let index = EhFrameHdr::new(mapped_from(index)?, NativeEndian);
    let index = index.parse(&bases, 8).ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let bases = bases.set_eh_frame(start);
    let mut section = EhFrame::new(mapped_from(start)?, NativeEndian);
    section.set_vendor(Registers::VENDOR);

    let table = index.table()?;
    let function = table.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset);
    let function = function.ok()?;
    let mut context = UnwindContext::new();
    let row = function.unwind_info_for_address(&section, &bases, &mut context, address);
    let row = row.ok()?;

    let evaluate = |expression| simple_expression(expression, &section, function.cie().encoding());
    let saved_at = |rule| match rule {
        RegisterRule::Offset(offset) => Some(Place(Base::FrameTop, i32::try_from(offset).ok()?)),
        RegisterRule::Expression(expression) => {
            evaluate(expression).and_then(|(place, loads)| (!loads).then_some(place))
        }
        _ => None,
    };
    let return_address = match row.register(function.cie().return_address_register())? {
        RegisterRule::Undefined => return Some(None),
        rule => saved_at(rule)?,
    };
    let (top, top_is_stored) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (place(register, offset)?, false),
        CfaRule::Expression(expression) => evaluate(expression)?,
    };
    Some(Some(Rule {
        top,
        top_is_stored,
        return_address,
        frame_pointer: row.register(Registers::FRAME_POINTER).and_then(saved_at),
    }))
}

fn place(register: Register, offset: i64) -> Option<Place> {
    let base = match register {
        Registers::STACK_POINTER => Base::StackPointer,
        Registers::FRAME_POINTER => Base::FramePointer,
        _ => return None,
    };
    Some(Place(base, offset.try_into().ok()?))
}

/// A register plus an offset, and whether the expression goes on to load from there.
fn simple_expression(
    expression: UnwindExpression<usize>,
    section: &Section,
    encoding: Encoding,
) -> Option<(Place, bool)> {
    let mut operations = expression.get(section).ok()?.operations(encoding);
    let mut next = || operations.next().ok();
    let Operation::RegisterOffset {
        register, offset, ..
    } = next()??
    else {
        return None;
    };
    let loads = match (next()?, next()?) {
        (None, _) => false,
        (Some(Operation::Deref { size: 8, .. }), None) => true,
        _ => return None,
    };
    Some((place(register, offset)?, loads))
}
