//! What makes two requests the same one.

use super::responses::{SAVE, SHORT_WAIT};
use crate::discover::finding::{Finding, Found};
use crate::discover::prober::{Prober, Script};
use crate::discover::seen::Seen;
use crate::profile::{KeySyntax, PathRole};
use crate::terms::{Method, Size};

const UNCLOSED: &str = r#"header = ['"{key}']"#;

pub fn identity(prober: &Prober<'_>) -> Found {
    let takes_any_key = prober.profile.behaviour.key_shape.is_none();
    let mut changes = vec![("scope", "", "scope = 'bob'"), ("path", "", "path = '/refunds'")];
    if takes_any_key {
        changes.extend([("quoted", "", "quoted = true"), ("malformed", UNCLOSED, UNCLOSED)]);
    }
    let mut script = Script::new(1, SHORT_WAIT);
    for (name, first, _) in &changes {
        script.ask(&format!("first-{name}"), 1, name, first);
    }
    script.wait(SAVE);
    for (name, _, second) in &changes {
        script.ask(name, 1, name, second);
    }
    let seen = prober.play(&script)?;
    let syntax = if takes_any_key {
        key_syntax(&seen)
    } else {
        Finding::unused("key_syntax", "keys have one shape")
    };
    Ok(vec![scoped(&seen), path(&seen), syntax])
}

fn scoped(seen: &Seen) -> Finding {
    let other = seen.of("scope");
    let told = format!("Another caller's request under a used key {}.", other.told());
    match other.ran() || other.was_replayed() || other.refusal().is_some_and(|it| it < 500) {
        true => Finding::new("scoped", other.ran(), told),
        false => Finding::untold("scoped", format!("another caller's request {}", other.told())),
    }
}

fn path(seen: &Seen) -> Finding {
    let other = seen.of("path");
    let (role, told) = match other.refusal() {
        _ if other.ran() => (PathRole::Identity, other.told()),
        _ if other.was_replayed() => {
            (PathRole::Ignored, "got the first path's response".to_owned())
        }
        Some(..500) => (PathRole::Fingerprint, other.told()),
        _ => return Finding::untold("path", format!("a request to another path {}", other.told())),
    };
    Finding::new("path", role, format!("A request to another path under a used key {told}."))
}

fn key_syntax(seen: &Seen) -> Finding {
    let (quoted, malformed) = (seen.of("quoted"), seen.of("malformed"));
    if quoted.ran() || quoted.refusal().is_some_and(|it| it < 500) {
        let seen =
            format!("A retry with its key in quotes {}, and was not replayed.", quoted.told());
        Finding::new("key_syntax", KeySyntax::Opaque, seen)
    } else if malformed.was_replayed() {
        Finding::new(
            "key_syntax",
            KeySyntax::Opaque,
            "A key with no closing quote served as a key.",
        )
    } else {
        // A malformed key that runs with no protection is a bug.
        let seen = format!(
            "A key in quotes was the same key, and one with no closing quote {}.",
            malformed.told()
        );
        match quoted.was_replayed() {
            true => Finding::new("key_syntax", KeySyntax::Spec, seen),
            false => Finding::untold(
                "key_syntax",
                format!("a retry with its key in quotes {}", quoted.told()),
            ),
        }
    }
}

pub fn methods(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(1, SHORT_WAIT);
    for round in ["first", "retry"] {
        for method in Method::ALL {
            script.ask(
                &format!("{round}-{method}"),
                1,
                method.name(),
                &format!("method = '{method}'"),
            );
        }
        script.wait(SAVE);
    }
    let seen = prober.play_with(&script, prober.usual_pair(), |it| {
        it.behaviour.methods = Method::ALL.to_vec()
    })?;
    let retry = |method: &Method| seen.of(&format!("retry-{method}"));
    let (protected, others): (Vec<Method>, Vec<Method>) =
        Method::ALL.iter().partition(|it| retry(it).was_replayed());
    let others =
        String::from_iter(others.iter().map(|it| format!(" That of a {it} {}.", retry(it).told())));
    Ok(vec![Finding::new("methods", protected, format!("The retry of each was replayed.{others}"))])
}

/// What the server can carry is apart from what its library can store, so the request has no key.
pub fn largest_body(prober: &Prober<'_>) -> Found {
    let size = prober.given.behaviour.largest_body.max(Size(2 << 20));
    let mut script = Script::new(1, "");
    script
        .step("send = 'large', body_length = 'largest', answer_length = 'largest'")
        .answered("large");
    let seen =
        prober.play_with(&script, prober.usual_pair(), |it| it.behaviour.largest_body = size)?;
    let large = seen.of("large");
    match large.given.as_ref().zip(large.response.as_ref()) {
        Some((given, got)) if given.body == got.body => Ok(vec![Finding::new(
            "largest_body",
            size,
            "With no key, a request and a response of this size got through.",
        )]),
        _ => {
            Err(format!("with no key, a request and a response of {size} did not get through")
                .into())
        }
    }
}
