//! Checks that an example which has no spec file is the same program with the file that its `spec` prints.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// `run` is the example's command line. Its output goes to `csv:-`, and is a state unless `is_stream`.
pub fn check(app: &str, run: &str, is_stream: bool) {
    let directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!(env!("CARGO_PKG_NAME"), "-printed-spec"));
    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    let (file, state) = (directory.join("pipeline.yson"), directory.join("state"));
    let call = |arguments: &str, paths: &[(&str, &Path)]| {
        let mut command = Command::new(app);
        command.args(arguments.split(' '));
        paths.iter().for_each(|(flag, path)| _ = command.arg(flag).arg(path));
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{arguments}: {stderr}");
        (stdout, stderr)
    };
    let rows = |csv: &str| csv.lines().skip(1).map(str::to_owned).collect::<Vec<_>>();

    let (printed, warnings) = call("spec", &[]);
    assert_eq!(warnings, "", "a launch would refuse the printed spec");
    fs::write(&file, printed.replace("computations", "calculations")).unwrap();
    assert!(compile(app, &directory).is_err(), "the compiler does not read the file");
    fs::write(&file, &printed).unwrap();
    compile(app, &directory).unwrap_or_else(|errors| panic!("{errors}"));
    assert_eq!(call("spec", &[("--config", &file)]), (printed, String::new()));

    let (expected, _) = call(run, &[]);
    assert!(!rows(&expected).is_empty());
    assert_eq!(call(run, &[("--config", &file)]).0, expected);

    let (before, _) = call(&format!("{run} --keep-open"), &[("--state", &state)]);
    let (after, summary) = call(run, &[("--state", &state), ("--config", &file)]);
    assert!(summary.contains(" 0 rows in"), "{summary}");
    let before = if is_stream { rows(&before) } else { Vec::new() };
    assert_eq!([before, rows(&after)].concat(), rows(&expected));
}

/// Checks the example's source as if `Cargo.toml` were in `directory`. Cargo would build every dependency again for a
/// new package, so this calls the compiler itself, with the libraries that the example was built from.
fn compile(app: &str, directory: &Path) -> Result<(), String> {
    let libraries = Path::new(app).with_file_name("deps");
    let newest_first = |name: &str| {
        let is_library = |path: &PathBuf| {
            let file = path.file_name().unwrap().to_string_lossy();
            file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib")
        };
        let files = fs::read_dir(&libraries).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = files.filter(is_library).collect();
        files.sort_by_key(|path| std::cmp::Reverse(path.metadata().unwrap().modified().unwrap()));
        files.into_iter().map(|path| format!("--extern={name}={}", path.display())).collect::<Vec<_>>()
    };
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), directory.join("Cargo.toml")).unwrap();
    let mut errors = String::new();
    // Serde may have been built several times, and only one of those builds is the runtime's.
    for serde in newest_first("serde") {
        let output = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"))
            .args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/src/main.rs"),
                "--edition=2024",
                "--emit=metadata",
                &serde,
            ])
            .args(
                ["flow_runtime", "prost"]
                    .into_iter()
                    .filter_map(|name| newest_first(name).into_iter().next()),
            )
            .args([
                format!("-Ldependency={}", libraries.display()),
                format!("--out-dir={}", directory.display()),
            ])
            .env("CARGO_MANIFEST_DIR", directory)
            .output()
            .unwrap();
        if output.status.success() {
            return Ok(());
        }
        errors += &String::from_utf8_lossy(&output.stderr);
    }
    Err(errors)
}
