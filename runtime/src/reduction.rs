//! The kernel for each of the standards' operations and types.

use rucx::raw::{Kernel, Number, Operator};
use rucx_ompi::reduction::{Element, Kind, Operation};

/// `None` if the operation does not apply to the type.
pub fn kernel(operation: Operation, element: Element) -> Option<Kernel> {
    // Whatever a compiler's true is, its bits combine as the values do.
    let logical = |by_value, by_bits| {
        if element.kind == Kind::Logical {
            by_bits
        } else {
            by_value
        }
    };
    let operator = match operation {
        Operation::And => Operator::And,
        Operation::Or => Operator::Or,
        Operation::Xor => Operator::Xor,
        Operation::Max => Operator::Max,
        Operation::Min => Operator::Min,
        Operation::Sum => Operator::Sum,
        Operation::Product => Operator::Product,
        Operation::LogicalAnd => logical(Operator::LogicalAnd, Operator::And),
        Operation::LogicalOr => logical(Operator::LogicalOr, Operator::Or),
        Operation::LogicalXor => logical(Operator::LogicalXor, Operator::Xor),
        Operation::MaxWithIndex => Operator::MaxWithIndex,
        Operation::MinWithIndex => Operator::MinWithIndex,
    };
    let number = match element.kind {
        Kind::Signed | Kind::Logical => Number::Signed,
        Kind::Unsigned => Number::Unsigned,
        Kind::Real => Number::Real,
        Kind::Complex => Number::Complex,
        Kind::SignedAndInt => Number::SignedAndInt,
        Kind::RealAndInt => Number::RealAndInt,
        Kind::SignedPair => Number::SignedPair,
        Kind::RealPair => Number::RealPair,
        Kind::LongDouble
        | Kind::LongDoubleComplex
        | Kind::LongDoubleAndInt
        | Kind::Quad
        | Kind::QuadComplex => {
            return operation.wide_kernel(element.kind);
        }
    };
    operator.kernel(number(element.width.into()))
}
