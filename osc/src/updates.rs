//! What an accumulate does, by its operation and its type.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rucx::raw::Kernel;
use rucx::raw::window::Update;
use rucx_ompi::Datatype;
use rucx_ompi::osc::{ERR_OP, ERR_TYPE};
use rucx_ompi::reduction::{Element, Kind, Op, Operation};

use crate::fault::{Fault, Outcome};

const RECENT_BITS: u32 = 7;

#[derive(Clone, Copy)]
pub struct Effect {
    pub update: Update,
    /// Otherwise the operation is `MPI_NO_OP`.
    pub writes: bool,
}

/// The effect of a predefined operation on a predefined type, by their addresses.
type Entry = ((usize, usize), Effect);

static RECENT: [AtomicPtr<Entry>; 1 << RECENT_BITS] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 1 << RECENT_BITS];

/// A code is the operation's number and the kind's, four bits each.
pub fn kernel_by_code(code: u8, width: u8) -> Option<Kernel> {
    let kind = *Kind::ALL.get(usize::from(code % 16))?;
    rucx_runtime::kernel(
        *Operation::ALL.get(usize::from(code / 16))?,
        Element { kind, width },
    )
}

/// A type of several kinds of element can only be replaced or read, and then has no atomic unit beyond the byte.
fn replacing(basis: Option<Datatype>) -> Update {
    let width = basis
        .and_then(|basis| u8::try_from(basis.size()).ok())
        .unwrap_or(1)
        .max(1);
    Update {
        code: Update::REPLACE,
        width,
        kernel: None,
    }
}

fn work_out(op: Op, basis: Option<Datatype>) -> Outcome<Effect> {
    if op.replaces() || op.does_nothing() {
        return Ok(Effect {
            update: replacing(basis),
            writes: op.replaces(),
        });
    }
    let operation = op.operation().ok_or_else(|| {
        Fault::mistake(
            ERR_OP,
            "an accumulate takes only MPI's predefined operations",
        )
    })?;
    let basis = basis.ok_or_else(|| {
        Fault::mistake(
            ERR_TYPE,
            "an accumulate's datatype must be made of one predefined type",
        )
    })?;
    let update = Element::of(basis).and_then(|element| {
        let (code, kernel) = (
            operation as u8 * 16 + element.kind as u8,
            rucx_runtime::kernel(operation, element)?,
        );
        Some(Update {
            code,
            width: element.width,
            kernel: Some(kernel),
        })
    });
    let inapplicable = || {
        Fault::mistake(
            ERR_OP,
            format_args!(
                "the operation {operation:?} does not apply to elements of the accumulate's datatype"
            ),
        )
    };
    Ok(Effect {
        update: update.ok_or_else(inapplicable)?,
        writes: true,
    })
}

#[inline(always)]
fn recent_place((op, datatype): (usize, usize)) -> &'static AtomicPtr<Entry> {
    &RECENT[(op ^ datatype.rotate_left(5)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> (usize::BITS - RECENT_BITS)]
}

/// The effect, if the type is predefined and has lately had that operation.
#[inline(always)]
pub fn recent(op: Op, datatype: Datatype) -> Option<Effect> {
    let key = (op.address(), datatype.address());
    // SAFETY: entries are never freed. The Acquire pairs with the Release store in `of`.
    let entry = unsafe { recent_place(key).load(Acquire).as_ref() }?;
    (entry.0 == key).then_some(entry.1)
}

/// The effect on the elements of `target`, which must also be those of the `others`.
pub fn of(op: Op, target: Datatype, others: [Option<Datatype>; 2]) -> Outcome<Effect> {
    static ALL: Mutex<BTreeMap<(usize, usize), &Entry>> = Mutex::new(BTreeMap::new());
    let basis = target.basis();
    let effect = match basis.map(|basis| (basis, recent(op, basis))) {
        None => work_out(op, None)?,
        Some((_, Some(effect))) => effect,
        Some((basis, None)) => {
            let (key, effect) = ((op.address(), basis.address()), work_out(op, Some(basis))?);
            let entry = *ALL
                .lock()
                .entry(key)
                .or_insert_with(|| Box::leak(Box::new((key, effect))));
            recent_place(key).store(std::ptr::from_ref(entry).cast_mut(), Release);
            effect
        }
    };
    // Two names for one kind of number, such as C's and Fortran's, are as good as one.
    let element = |basis: Option<Datatype>| {
        basis
            .and_then(Element::of)
            .map(|it| (it.kind as u8, it.width))
    };
    let differs = |other: Datatype| {
        other != target && other.basis() != basis && element(other.basis()) != element(basis)
    };
    if effect.update.kernel.is_some() && others.into_iter().flatten().any(differs) {
        return Err(Fault::mistake(
            ERR_TYPE,
            "the sides of an accumulate have different types of element",
        ));
    }
    Ok(effect)
}

/// The length of an element that may be compared and swapped.
pub fn swappable_len(datatype: Datatype) -> Outcome<usize> {
    match Element::of(datatype) {
        Some(Element {
            kind: Kind::Signed | Kind::Unsigned | Kind::Logical,
            width,
        }) => Ok(width.into()),
        _ => Err(Fault::mistake(
            ERR_TYPE,
            "a compare-and-swap takes only a predefined integer, logical or byte type",
        )),
    }
}
