//! Refuses inputs and outputs that overlap in a bucket.

use std::path::Path;

use super::location::S3Location;
use crate::connector::file::overlap::{check_unmixed, check_unread};
use crate::connector::file::write::names::sample_part_name;
use crate::error::Error;

/// Refuses an output that would overwrite an input or be read as one, and two outputs in one place.
pub(in crate::connector) fn check_overlaps(
    inputs: &[&S3Location],
    outputs: &[&S3Location],
) -> Result<(), Error> {
    for (index, output) in outputs.iter().enumerate() {
        let (path, is_beside) =
            (Path::new(&output.key), |other: &&&S3Location| other.bucket == output.bucket);
        for other in outputs[..index].iter().filter(is_beside) {
            check_unmixed((other, other.key.as_ref()), (output, path))?;
        }
        let written = match output.is_prefix() {
            true => path.join(sample_part_name(output.kind_in_prefix())),
            false => path.to_owned(),
        };
        for input in inputs.iter().filter(is_beside) {
            check_unread((output, &written), (input, &input.selection()?), &[])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_overlap_as_files_do() {
        let check = |input: &str, outputs: [&str; 2]| {
            let parse = |key| S3Location::parse(&format!("s3://{key}"), None).unwrap();
            check_overlaps(&[&parse(input)], &outputs.map(parse).each_ref())
                .map_err(|error| error.to_string())
        };
        check("b/in/", ["b/in2/", "c/in/"]).unwrap();
        check("b/*.csv", ["b/out/", "b/out.parquet"]).unwrap();
        for (input, outputs, harm) in [
            ("b/a.csv", ["b/a.csv", "c"], "overwrite"),
            ("b", ["b/out/", "c"], "be read as part of"),
            ("b/in", ["c", "b/in/out.csv"], "be read as part of"),
            ("b/**/*.parquet", ["b/out/", "c"], "be read as part of"),
            ("c", ["b/out/", "b/out/a.csv"], "would mix"),
        ] {
            assert!(check(input, outputs).unwrap_err().contains(harm), "{input}");
        }
    }
}
