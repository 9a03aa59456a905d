//! What went wrong inside a subject, in its own words: an error's text, or a command that the
//! simulation lacks. A history shows only what a black box does, and these say why.

use std::cell::RefCell;

/// The first few say the most.
const MOST: usize = 5;

thread_local! {
    /// `Some` while this thread collects them. A simulation stays on one thread.
    static REMARKS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Notes `remark`, if anybody is collecting.
pub fn add(remark: impl FnOnce() -> String) {
    if REMARKS.with_borrow(|remarks| remarks.as_ref().is_some_and(|it| it.len() < MOST)) {
        let remark = remark();
        REMARKS.with_borrow_mut(|remarks| {
            remarks
                .iter_mut()
                .filter(|it| !it.contains(&remark))
                .for_each(|it| it.push(remark.clone()))
        });
    }
}

/// An error with its causes. A driver's own text may be no more than "db error".
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

/// Does `work`, and gives the different remarks that were made meanwhile.
pub fn collect<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    REMARKS.set(Some(Vec::new()));
    (work(), REMARKS.take().unwrap_or_default())
}
