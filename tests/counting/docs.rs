//! Runs the `console` blocks of the manual, and compares what they print.

use std::path::Path;

use crate::common::Sandbox;

/// Returns how many commands it ran.
fn check(page: &str) -> usize {
    let (sandbox, root) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    std::os::unix::fs::symlink(root.join("docs"), sandbox.path("docs")).unwrap();
    let text = std::fs::read_to_string(root.join(page)).unwrap();
    let blocks = text
        .split("```console")
        .skip(1)
        .map(|rest| rest.split_once("\n```").unwrap().0);
    let mut commands = 0;
    for example in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
        let printed = sandbox
            .shell(&command.replace("cargo run -q --release --", "topnd"))
            .ok();
        assert_eq!(printed.trim_end(), shown.trim_end(), "{page}: {command}");
        commands += 1;
    }
    commands
}

#[test]
fn the_readme_prints_what_it_shows() {
    assert!(check("README.md") >= 1);
}

#[test]
fn the_recipes_print_what_they_show() {
    assert!(check("docs/recipes.md") >= 10);
}
