//! Text that can be put together and compared at compile time, for the messages of failed checks.

/// A string of bounded length. What does not fit is dropped.
pub struct ConstText {
    bytes: [u8; Self::CAPACITY],
    len: usize,
}

impl ConstText {
    const CAPACITY: usize = 4096;

    /// No text.
    pub const fn new() -> Self {
        Self { bytes: [0; Self::CAPACITY], len: 0 }
    }

    /// Appends `text`.
    pub const fn push(&mut self, text: &str) -> &mut Self {
        let text = text.split_at(text.floor_char_boundary(Self::CAPACITY - self.len)).0;
        let free = self.bytes.split_at_mut(self.len).1;
        free.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        self.len += text.len();
        self
    }

    /// Appends each of `parts`.
    pub const fn push_all(&mut self, mut parts: &[&str]) -> &mut Self {
        while let [part, rest @ ..] = parts {
            self.push(part);
            parts = rest;
        }
        self
    }

    /// Appends `number` in decimal.
    pub const fn push_number(&mut self, number: usize) -> &mut Self {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push("0123456789".split_at(number % 10).1.split_at(1).0)
    }

    /// The text so far.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => panic!("only whole characters are pushed"),
        }
    }
}

impl Default for ConstText {
    fn default() -> Self {
        Self::new()
    }
}

/// `left == right`, at compile time.
pub const fn same(left: &str, right: &str) -> bool {
    let (mut left, mut right) = (left.as_bytes(), right.as_bytes());
    if left.len() != right.len() {
        return false;
    }
    // From the end, as the names in one list tend to share their beginnings.
    while let ([left_rest @ .., a], [right_rest @ .., b]) = (left, right) {
        if *a != *b {
            return false;
        }
        (left, right) = (left_rest, right_rest);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlong_text_is_cut_between_characters() {
        let mut text = ConstText::new();
        text.push_number(105).push(&"é".repeat(ConstText::CAPACITY));
        assert!(text.as_str().starts_with("105é"));
        assert_eq!(text.as_str().len(), ConstText::CAPACITY - 1);
    }
}
