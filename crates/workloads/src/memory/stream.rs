//! The antagonist of the Caladan paper's section 7, which reads and writes an array in order.

use super::reserve;
use std::hint::black_box;
use std::io;

const WORDS: usize = Stream::UNIT / size_of::<u64>();

/// One thread's array.
pub struct Stream {
    words: Vec<u64>,
    count: usize,
    next: usize,
}

impl Stream {
    /// The bytes that one unit reads, and also writes.
    pub const UNIT: usize = 32 << 10;

    /// Reserves `bytes`, rounded up to whole units, without touching them.
    ///
    /// # Errors
    /// If they cannot be allocated.
    pub fn reserve(bytes: u64) -> io::Result<Self> {
        let count = bytes.div_ceil(Self::UNIT as u64).max(1) as usize * WORDS;
        Ok(Self {
            words: reserve(count)?,
            count,
            next: 0,
        })
    }

    /// Touches a little more of the array, which puts that on the caller's NUMA node, and says
    /// whether all has been touched.
    pub fn populate_some(&mut self) -> bool {
        let length = self.count.min(self.words.len() + WORDS);
        self.words.resize(length, 1);
        length == self.count
    }

    /// One unit of streaming a populated array: adds one to each of the next words.
    pub fn stream_unit(&mut self) {
        let words = &mut self.words[self.next..][..WORDS];
        words.iter_mut().for_each(|word| *word += 1);
        black_box(words);
        self.next = (self.next + WORDS) % self.count;
    }
}

#[test]
fn streaming_passes_over_every_word_in_turn() {
    let mut stream = Stream::reserve(3 * Stream::UNIT as u64 - 1).unwrap();
    while !stream.populate_some() {}
    (0..4).for_each(|_| stream.stream_unit());
    assert_eq!(stream.words, [[3; WORDS], [2; WORDS], [2; WORDS]].concat());
}
