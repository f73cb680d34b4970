//! What the user has chosen, and how keys change it.

use std::ops::ControlFlow;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::poll::{Polled, Watched, narrowing};
use crate::cli::time::Seconds;

const WINDOW_MINUTES: [i64; 7] = [1, 5, 15, 60, 360, 1440, 10_080];

/// A filter that is being typed.
pub struct Draft {
    pub text: String,
    pub is_refused: bool,
}

pub struct Controls {
    pub subject: Watched,
    pub is_paused: bool,
    pub draft: Option<Draft>,
    /// The last answer, which may be about an earlier subject.
    answer: Option<Polled>,
    views: Vec<String>,
    /// From the shortest to all time, with the one that the user started with.
    windows: Vec<Option<Seconds>>,
}

impl Controls {
    pub fn new(subject: Watched) -> Controls {
        let usual = WINDOW_MINUTES.map(|minutes| Some(Seconds(minutes * 60)));
        let mut windows = [&usual[..], &[subject.window, None]].concat();
        windows.sort_by_key(|window| window.map_or(i64::MAX, |length| length.0));
        windows.dedup();
        Controls {
            subject,
            is_paused: false,
            draft: None,
            answer: None,
            views: Vec::new(),
            windows,
        }
    }

    /// The answer about the chosen subject, once there is one.
    pub fn answer(&self) -> Option<&Polled> {
        self.answer
            .as_ref()
            .filter(|answer| answer.subject == self.subject)
    }

    pub fn take(&mut self, answer: Polled) {
        if !(self.is_paused && self.answer().is_some()) {
            self.views.clone_from(&answer.views);
            self.answer = Some(answer);
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let subject = &mut self.subject;
        let view = subject.view.clone();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            match (key.code, &mut self.draft) {
                (KeyCode::Char('c'), _) => return ControlFlow::Break(()),
                (KeyCode::Char('u'), Some(draft)) => draft.text.clear(),
                (KeyCode::Char('h'), Some(draft)) => drop(draft.text.pop()),
                _ => {}
            }
        } else if let Some(draft) = &mut self.draft {
            draft.is_refused = false;
            match key.code {
                KeyCode::Char(c) => draft.text.push(c),
                KeyCode::Backspace => drop(draft.text.pop()),
                KeyCode::Enter if narrowing(&draft.text).is_err() => draft.is_refused = true,
                KeyCode::Enter => {
                    subject.filter = std::mem::take(&mut draft.text);
                    self.draft = None;
                }
                KeyCode::Esc => self.draft = None,
                _ => {}
            }
        } else {
            match key.code {
                KeyCode::Char('q') => return ControlFlow::Break(()),
                KeyCode::Char('v') | KeyCode::Tab => advance(&mut subject.view, self.views.iter()),
                KeyCode::Char('V') | KeyCode::BackTab => {
                    advance(&mut subject.view, self.views.iter().rev())
                }
                KeyCode::Char('w') | KeyCode::Right => {
                    advance(&mut subject.window, self.windows.iter())
                }
                KeyCode::Char('W') | KeyCode::Left => {
                    advance(&mut subject.window, self.windows.iter().rev())
                }
                KeyCode::Char(' ' | 'p') => self.is_paused = !self.is_paused,
                KeyCode::Char('/') => {
                    self.draft = Some(Draft {
                        text: subject.filter.clone(),
                        is_refused: false,
                    })
                }
                KeyCode::Esc => subject.filter.clear(),
                _ => {}
            }
        }
        // Another view may not keep what they need.
        if subject.view != view {
            subject.measures.clear();
        }
        ControlFlow::Continue(())
    }
}

/// Moves to the choice after `current`, or else to the first.
fn advance<'a, T: Clone + PartialEq + 'a>(
    current: &mut T,
    mut choices: impl Iterator<Item = &'a T> + Clone,
) {
    let after = choices
        .clone()
        .skip_while(|choice| **choice != *current)
        .nth(1);
    if let Some(next) = after.or(choices.next()) {
        current.clone_from(next);
    }
}
