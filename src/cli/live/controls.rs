//! What the user has chosen, and how keys change it.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::poll::{Polled, Shown, Watched};
use crate::cli::time::Seconds;
use crate::expr::KeyFilter;
use crate::hash::Hash;
use crate::query::Question;

const WINDOW_MINUTES: [i64; 7] = [1, 5, 15, 60, 360, 1440, 10_080];

/// A filter that is being typed.
pub struct Draft {
    pub text: String,
    pub is_refused: bool,
}

/// The state of the screen.
pub struct Controls {
    pub subject: Watched,
    pub is_paused: bool,
    pub draft: Option<Draft>,
    /// Why the last key did nothing.
    pub notice: Option<String>,
    /// The key that the user moved to. Rows change places, and Enter must open the one that they mean.
    chosen: Option<Hash>,
    /// What was shown, and chosen, before each row that is open.
    trail: Vec<(Watched, Hash)>,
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
            notice: None,
            chosen: None,
            trail: Vec::new(),
            answer: None,
            views: Vec::new(),
            windows,
        }
    }

    /// The answer about the chosen subject, once there is one.
    pub fn answer(&self) -> Option<&Polled> {
        (self.answer.as_ref()).filter(|answer| answer.subject == self.subject)
    }

    pub fn shown(&self) -> Option<&Shown> {
        self.answer()?.reading.as_ref().ok()
    }

    /// The index of the row that Enter opens.
    pub fn selected(&self) -> usize {
        let mut rows = self.shown().into_iter().flat_map(|shown| &shown.entries);
        rows.position(|row| Some(row.hash) == self.chosen)
            .unwrap_or(0)
    }

    pub fn can_go_back(&self) -> bool {
        !self.trail.is_empty()
    }

    /// Keeps a new answer, unless the screen is paused.
    pub fn take(&mut self, answer: Polled) {
        if !(self.is_paused && self.answer().is_some()) {
            self.views.clone_from(&answer.views);
            self.answer = Some(answer);
        }
    }

    /// Breaks to quit.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            match (key.code, &mut self.draft) {
                (KeyCode::Char('c'), _) => return ControlFlow::Break(()),
                (KeyCode::Char('u'), Some(draft)) => draft.text.clear(),
                (KeyCode::Char('h'), _) => return self.press(KeyCode::Backspace.into()),
                _ => {}
            }
        } else if let Some(draft) = &mut self.draft {
            draft.is_refused = false;
            let is_pattern = |text: &String| {
                KeyFilter::new(&[], std::slice::from_ref(text), &[], &[], &[]).is_ok()
            };
            match key.code {
                KeyCode::Char(c) => draft.text.push(c),
                KeyCode::Backspace => drop(draft.text.pop()),
                KeyCode::Enter if !is_pattern(&draft.text) => draft.is_refused = true,
                KeyCode::Enter => {
                    self.subject.filter = std::mem::take(&mut draft.text);
                    self.draft = None;
                }
                KeyCode::Esc => self.draft = None,
                _ => {}
            }
        } else {
            match key.code {
                KeyCode::Char('q') => return ControlFlow::Break(()),
                KeyCode::Char('j') | KeyCode::Down => self.select(1),
                KeyCode::Char('k') | KeyCode::Up => self.select(-1),
                KeyCode::Enter => self.notice = self.open().err().map(|error| error.to_string()),
                KeyCode::Esc if !self.subject.filter.is_empty() => self.subject.filter.clear(),
                KeyCode::Esc | KeyCode::Backspace => self.go_back(),
                KeyCode::Char('b') => self.regroup(1),
                KeyCode::Char('B') => self.regroup(-1),
                KeyCode::Char('v') | KeyCode::Tab => self.change_view(1),
                KeyCode::Char('V') | KeyCode::BackTab => self.change_view(-1),
                KeyCode::Char('w') | KeyCode::Right => self.change_window(1),
                KeyCode::Char('W') | KeyCode::Left => self.change_window(-1),
                KeyCode::Char(' ' | 'p') => self.is_paused = !self.is_paused,
                KeyCode::Char('/') => {
                    let text = self.subject.filter.clone();
                    self.draft = Some(Draft {
                        text,
                        is_refused: false,
                    })
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn select(&mut self, by: isize) {
        let index = self.selected().saturating_add_signed(by);
        let row = self.shown().and_then(|shown| shown.entries.get(index));
        self.chosen = row.map(|row| row.hash).or(self.chosen);
    }

    fn open(&mut self) -> Result<()> {
        let shown = self.shown().filter(|shown| !shown.entries.is_empty());
        let shown = shown.context("there is no row to open")?;
        let row = &shown.entries[self.selected()];
        anyhow::ensure!(row.held.has_key, "this key is too long to open");
        let drilled = shown.question.drill(&shown.view, &row.held.row.key)?;
        let is_same =
            drilled.filters == shown.question.filters && drilled.period == shown.question.period;
        anyhow::ensure!(!is_same, "this row divides no further");
        // The filter chose the lines of the row, so it stays, among the other patterns.
        let opened = Watched {
            window: self.subject.window,
            step: (drilled.period.until).map(|_| drilled.period.window(drilled.now)),
            filter: String::new(),
            base: drilled,
        };
        let hash = row.hash;
        self.trail
            .push((std::mem::replace(&mut self.subject, opened), hash));
        self.chosen = None;
        Ok(())
    }

    fn go_back(&mut self) {
        if let Some((subject, chosen)) = self.trail.pop() {
            let window = self.subject.window;
            self.subject = Watched { window, ..subject };
            self.chosen = Some(chosen);
        }
    }

    fn regroup(&mut self, by: isize) {
        let Some(Shown { question, view, .. }) = self.shown() else {
            return;
        };
        // A key's only column is that key again.
        let open = question.open_columns(view).into_iter();
        let terms = (open.filter(|_| view.columns.len() > 1)).chain(question.time_grouping(view));
        let mut choices = vec![Vec::new()];
        choices.extend(terms.map(|term| vec![term]));
        advance(&mut self.subject.base.filters.by, &choices, by);
    }

    fn change_view(&mut self, by: isize) {
        let mut view = self.subject.base.view.clone().unwrap_or_default();
        if advance(&mut view, &self.views, by) {
            // Another view may not have the columns and measures of this one.
            self.subject.base = Question {
                view: Some(view),
                ..Question::default()
            };
            self.subject.step = None;
            self.chosen = None;
            self.trail.clear();
        }
    }

    fn change_window(&mut self, by: isize) {
        if self.subject.step.take().is_none() {
            advance(&mut self.subject.window, &self.windows, by);
        }
    }
}

/// Moves `by` choices on from `current`, or else to the first. Returns whether that is another.
fn advance<T: Clone + PartialEq>(current: &mut T, choices: &[T], by: isize) -> bool {
    let at = choices.iter().position(|choice| choice == current);
    let next = at.map_or(0, |at| {
        (at as isize + by).rem_euclid(choices.len() as isize)
    });
    let other = choices.get(next as usize).filter(|&next| next != current);
    other.map(|next| current.clone_from(next)).is_some()
}
