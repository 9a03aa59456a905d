//! What the program adds on GitHub Actions.

use crate::{Folder, ONE_PAIR};

const ON_GITHUB: &str = "export GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=step.md";

#[test]
fn a_finding_is_one_annotation_whatever_its_text_holds() {
    let folder = Folder::new();
    folder.write("step.md", "An earlier command's.\n");
    let story = r#"steps = [
      { send = "a\n::stop-commands::%0A ##[error]", key = "k" },
      { expect = "a\n::stop-commands::%0A ##[error]", gets = "conflict" },
    ]"#;
    folder.write("story.toml", story);
    let exit = folder.idemlab_under(ON_GITHUB, &format!("sim story.toml {ONE_PAIR}"));
    assert_eq!(exit.status, 1, "{exit:?}");
    let commands = Vec::from_iter(exit.out.lines().filter(|it| it.trim_start().starts_with("::")));
    assert_eq!(commands.len(), 1, "{}", exit.out);
    assert!(commands[0].starts_with("::error title=idemlab expectation::"), "{commands:?}");
    assert!(commands[0].contains("%250A") && !exit.out.contains("##["), "{}", exit.out);
    assert!(folder.read("step.md").starts_with("An earlier command's.\n# idemlab sim: fail"));

    let json = folder.idemlab_under(ON_GITHUB, &format!("sim story.toml {ONE_PAIR} --json"));
    assert!(json.out.lines().count() == 1 && json.err.starts_with("::error "), "{json:?}");

    // A scenario's own expectation can be in a baseline too.
    let again = format!("sim story.toml {ONE_PAIR} --baseline reports/latest");
    let known = folder.idemlab_under(ON_GITHUB, &again);
    assert!(known.status == 0 && known.out.contains("\n::notice "), "{known:?}");
}
