//! The frame that Schema Registry's serializers put before a value: a zero, and the schema's id in four bytes.

/// The schema's id and the value itself, if there is a frame.
#[inline]
pub(super) fn split(value: &[u8]) -> Option<(u32, &[u8])> {
    match value {
        &[0, a, b, c, d, ref body @ ..] => Some((u32::from_be_bytes([a, b, c, d]), body)),
        _ => None,
    }
}

#[cfg(feature = "avro")]
pub(super) fn of(id: u32) -> [u8; 5] {
    let [a, b, c, d] = id.to_be_bytes();
    [0, a, b, c, d]
}
