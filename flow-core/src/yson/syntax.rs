//! What the parser and the printer must agree on.

/// How deep lists, maps and attributes may nest.
pub const MAX_DEPTH: usize = 128;

/// The bytes that introduce binary scalars.
pub(super) mod marker {
    pub const STRING: u8 = 1;
    pub const INT: u8 = 2;
    pub const DOUBLE: u8 = 3;
    pub const FALSE: u8 = 4;
    pub const TRUE: u8 = 5;
    pub const UINT: u8 = 6;
}

pub(super) fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

pub(super) fn continues_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}
