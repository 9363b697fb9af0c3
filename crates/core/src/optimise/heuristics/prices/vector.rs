//! Arithmetic for the innermost loop, written so that the compiler can vectorise it.

use super::costs::{ROWS, Vector};

// `f32::min` and `f32::max` must handle NaN, which takes more than one instruction.
pub fn min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

pub fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Floating-point addition is not associative, so a single running sum would not be vectorised.
pub fn sum(vector: &Vector) -> f32 {
    let mut sums = [0.0; 4];
    for (row, value) in vector.iter().enumerate() {
        sums[row % 4] += value;
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}

pub fn dot(one: &Vector, other: &Vector) -> f32 {
    let mut products = [0.0; ROWS];
    for (row, product) in products.iter_mut().enumerate() {
        *product = one[row] * other[row];
    }
    sum(&products)
}

/// The cost of a forbidden leader: larger than any other cost, and still safe to add to.
pub const FORBIDDEN: f32 = 1e30;
