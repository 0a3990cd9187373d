//! One block, from a function that is inlined into `main`.

#[inline(always)]
fn table(length: usize) -> Vec<u8> {
    let mut table = Vec::with_capacity(length);
    table.resize(length, 1);
    table
}

fn main() {
    std::hint::black_box(table(std::hint::black_box(4 << 20)));
}
