//! A whole page: who answers each panel, and the order of its parts.

use anyhow::Result;
use foldhash::HashSet;
use maud::{Markup, html};

use super::answering::{Answered, Figures};
use super::asked::{Asked, Command};
use super::links::Links;
use super::novelty::Novelty;
use super::panels::{HOSTS, LEVELS, PANELS, Panel, PanelForm, RowRule, STATUSES, Subject};
use super::sections::Section;
use super::sources::{Followed, files_panel};
use super::stand_ins::StandIns;
use super::survey::{Survey, SurveyPlan};
use super::view_panel::ViewPanel;
use crate::ingest::ShowProgress;
use crate::query::{Engine, StoreState, ViewShape, compile_view, describe_window, mistake};
use crate::render::html::layout::{self, Breadth};
use crate::render::text;
use crate::store::Window;
use crate::value::{add_new, intern};

const SUBJECTS: [Subject; 2] = [Subject::Requests, Subject::Messages];

#[derive(Default)]
pub struct Page {
    sections: Vec<Section>,
    /// The views that no panel has used.
    views: Vec<ViewPanel>,
    /// Those of them that cannot test the filters.
    unfit: Vec<String>,
    pub warnings: Vec<String>,
    /// `None` for files.
    pub followed: Option<Followed>,
    sources: Markup,
    /// The logs could be read, and so can be asked for more.
    pub has_logs: bool,
    has_several_kinds: bool,
    is_filtered: bool,
}

/// A page while its panels are being answered.
struct Maker<'a> {
    engine: &'a Engine,
    asked: &'a Asked,
    progress: ShowProgress<'a>,
    /// By subject.
    stand_ins: [StandIns; 2],
    answers: Vec<Answered>,
    own_hosts: Vec<String>,
    are_logs_whole: bool,
    page: Page,
}

impl Page {
    /// Of the files of `engine`, or else of its store. The store is not open while logs are read.
    pub fn of(engine: &Engine, asked: &Asked, progress: ShowProgress) -> Result<Page> {
        compile_view(&asked.options, None, &engine.resources())?;
        let mut maker = Maker {
            engine,
            asked,
            progress,
            stand_ins: Default::default(),
            answers: Vec::new(),
            own_hosts: Vec::new(),
            are_logs_whole: false,
            page: Page {
                is_filtered: asked.is_filtered(),
                ..Page::default()
            },
        };
        if engine.files().is_some() {
            maker.ask_logs()?;
            return Ok(maker.finish());
        }
        let now = asked.question.now;
        StoreState::read(engine, now, |state| maker.choose_stand_ins(state))?;
        if engine.may_read_logs()
            && let Err(error) = maker.ask_logs()
        {
            let warning = format!("only the views have answered, and not the logs: {error:#}");
            maker.page.warnings.push(warning);
        }
        StoreState::read(engine, now, |state| maker.ask_views(state))?;
        Ok(maker.finish())
    }

    /// Of the view that `asked` names, alone.
    pub fn of_view(engine: &Engine, asked: &Asked) -> Result<Page> {
        StoreState::read(engine, asked.question.now, |state| {
            let view = state.view(&asked.question)?;
            let question = asked.of_view(&ViewShape::of_view(view), &engine.resources());
            let question = question.ok_or_else(|| {
                mistake("that view lacks a field of the filters; without --view, the logs answer")
            })?;
            let panel = ViewPanel::of(state, view, question)?;
            let followed = Followed::of(state)?;
            Ok(Page {
                warnings: panel.summary().warnings.clone(),
                views: vec![panel],
                sources: followed.panel(),
                followed: Some(followed),
                ..Page::default()
            })
        })
    }

    /// The time that its figures are compared with.
    pub fn baseline(&self) -> Option<Window> {
        let of_views = self.views.iter().map(ViewPanel::summary);
        let mut summaries = self
            .sections
            .iter()
            .filter_map(Section::summary)
            .chain(of_views);
        summaries.find_map(|summary| summary.coverage.baseline)
    }

    pub fn has_sections(&self) -> bool {
        !self.sections.is_empty()
    }

    /// The time that its figures are of.
    pub fn span(&self) -> Option<Window> {
        let of_views = self
            .views
            .iter()
            .filter_map(|view| view.summary().coverage.window);
        let of_sections = self.sections.iter().filter_map(Section::span);
        (of_sections.reduce(Window::hull)).or_else(|| of_views.reduce(Window::hull))
    }

    pub fn describe_span(&self) -> String {
        match self.span() {
            Some(span) => describe_window(span),
            None if self.followed.is_some() => "All that has been counted".to_owned(),
            None if self.has_sections() => "No line has a time".to_owned(),
            None => "No line was counted".to_owned(),
        }
    }

    /// Leaves out the panels of single views.
    pub fn without_views(self) -> Page {
        Page {
            views: Vec::new(),
            unfit: Vec::new(),
            ..self
        }
    }

    /// `above` follows the first charts, and `below` the tables.
    pub fn render(self, links: Option<&dyn Links>, mut above: Markup, below: Markup) -> Markup {
        let has_parts = self.sections.len() + usize::from(!self.views.is_empty()) > 1;
        let has_sections = self.has_sections();
        let (views, empty): (Vec<_>, Vec<_>) =
            (self.views.into_iter()).partition(|view| view.has_rows() || !has_sections);
        let empty = Vec::from_iter(empty.into_iter().map(|view| view.name));
        let breadth = if views.len() == 1 {
            Breadth::Full
        } else {
            Breadth::Half
        };
        let mut drawn = Vec::from_iter(self.sections.iter().filter_map(Section::lines_by_step));
        html! {
            @if !has_sections && views.is_empty() { p.empty {
                @if !self.unfit.is_empty() { "No view has all the fields of these filters, and the logs are not read." }
                @else if self.is_filtered { "No line meets these filters." }
                @else { "No line was counted in this time." }
            } }
            @for section in self.sections {
                @if has_parts { h2.part { (section.title()) } }
                (section.render(links, self.has_several_kinds, std::mem::take(&mut above)))
            }
            @if let Some(first) = views.first() {
                @if has_parts { h2.part { "Other views" } }
                @if !has_sections { (first.tiles()) }
                div.panels { @for view in views {
                    // A chart that is the same as an earlier one is left out.
                    @let is_drawn = drawn.len() == intern(&mut drawn, view.figures_by_step());
                    (view.render(links, breadth, is_drawn, html! {}))
                } }
            }
            @if !empty.is_empty() { p.note { "Nothing was counted here by: " (text(&empty.join(", "))) "." } }
            @if !self.unfit.is_empty() { p.note { "These views lack a field of the filters: " (text(&self.unfit.join(", "))) "." } }
            div.panels { (above) (below) (self.sources) }
        }
    }

    /// Its warnings, and then the gaps in the sources.
    pub fn notices(&self) -> Markup {
        html! {
            (layout::warnings(&self.warnings))
            @if let Some(followed) = &self.followed { (followed.notices()) }
        }
    }
}

impl Maker<'_> {
    fn choose_stand_ins(&mut self, state: &StoreState) -> Result<()> {
        for subject in SUBJECTS {
            self.stand_ins[subject as usize] = StandIns::choose(state, self.asked, subject)?;
        }
        Ok(())
    }

    /// `page` is that of the views, or of the logs.
    fn ask(&self, page: &Asked, panel: &Panel) -> Asked {
        let mut asked = page.of(panel);
        if panel.rows() == Some(RowRule::Foreign) {
            let hosts = self
                .own_hosts
                .iter()
                .map(|host| format!(", {host}, www.{host}"));
            let condition = format!("{} not in (-{})", panel.key, String::from_iter(hosts));
            asked.options.conditions.push(condition);
        }
        asked
    }

    fn is_held(&self, panel: &'static Panel) -> bool {
        let stand_ins = &self.stand_ins[panel.subject as usize];
        (stand_ins.holding(
            panel,
            &self.ask(self.asked, panel),
            &self.engine.resources(),
        ))
        .is_some()
    }

    fn keep(&mut self, mut answered: Answered) {
        if answered.panel.rows() == Some(RowRule::Foreign) && !self.own_hosts.is_empty() {
            let hosts = self.own_hosts.join(", ");
            answered
                .notes
                .push(format!("Without the site's own {hosts}."));
        }
        // Scanners ask for other sites' hosts, but not often.
        if let Some(table) = answered.table().filter(|_| *answered.listed == HOSTS) {
            let all = table.summary.passed.unwrap_or_default().window.count;
            let usual = table.rows.iter().filter(|row| row.row.count * 100 >= all);
            usual
                .for_each(|row| self.note_own_host(&String::from_utf8_lossy(&row.values[0].bytes)));
        }
        self.answers.retain(|known| known.listed != answered.listed);
        self.answers.push(answered);
    }

    fn note_own_host(&mut self, host: &str) {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        if host.contains('.') && host.chars().all(is_in_name) {
            intern(
                &mut self.own_hosts,
                host.trim_start_matches("www.").to_ascii_lowercase(),
            );
        }
    }

    /// Answers the panels that no view holds.
    fn ask_logs(&mut self) -> Result<()> {
        let has_geo = self.engine.key_resources.geo.are_given();
        let is_wanted = |panel: &&'static Panel| {
            !self.is_held(panel) && (has_geo || !panel.key.contains("|country"))
        };
        let panels = Vec::from_iter(PANELS.into_iter().filter(is_wanted));
        let mut views = vec![&STATUSES, &LEVELS];
        add_new(&mut views, panels.iter().map(|panel| panel.counted_view()));
        // The logs are read for the very time that the views answer for.
        let mut page = self.asked.clone();
        let period = self.stand_ins.iter().find_map(|it| it.period);
        page.question.period = period.unwrap_or(page.question.period);
        let plan = SurveyPlan {
            engine: self.engine,
            sides: page.question.sides(),
            page,
            views,
            leads: self.stand_ins.each_ref().map(|it| it.lead.clone()),
        };
        let logs = plan.logs()?;
        let survey = Survey::count(plan, logs, self.progress)?;
        self.page.warnings.extend(survey.check()?);
        self.page.has_logs = true;
        self.are_logs_whole = survey.logs.warnings.is_empty();
        self.page.has_several_kinds = survey.has_several_kinds();
        if !survey.logs.are_followed {
            self.page.sources = files_panel(&survey);
        }
        survey
            .own_hosts()
            .for_each(|host| self.note_own_host(&host));
        let page = &survey.plan.page;
        let (beside, mut others): (Vec<&Panel>, Vec<&Panel>) =
            panels.into_iter().partition(|it| it.idles_threads());
        // A scan keeps all threads busy, also once the others are done.
        others.sort_by_key(|it| matches!(it.form, PanelForm::Distinct));
        debug_assert!(
            !beside
                .iter()
                .any(|it| **it == HOSTS || it.rows() == Some(RowRule::Foreign))
        );
        let beside = Vec::from_iter(beside.into_iter().map(|it| (it, self.ask(page, it))));
        let beside = survey.answer_beside(beside, |state| {
            for panel in others {
                let answered = survey.answer(state, panel, self.ask(page, panel), self.progress)?;
                answered.into_iter().for_each(|it| self.keep(it));
            }
            Ok(())
        })?;
        beside.into_iter().for_each(|it| self.keep(it));
        let novelty = Novelty::of(&mut self.answers);
        novelty.map_or(Ok(()), |it| it.mark_by_logs(&survey, self.progress))?;
        survey.close();
        Ok(())
    }

    /// Answers the other panels, and gives a panel to each view that has answered none.
    fn ask_views(&mut self, state: &StoreState) -> Result<()> {
        let resources = self.engine.resources();
        let mut used = HashSet::default();
        for panel in PANELS {
            let stand_ins = &self.stand_ins[panel.subject as usize];
            let Some(held) = stand_ins.nearest(panel, |it| self.ask(self.asked, it), &resources)
            else {
                continue;
            };
            // Any view can give a total.
            used.extend(panel.rows().and(held.question.view.clone()));
            // Logs that lack lines are worse than a view that lacks a measure.
            if !self.are_logs_whole || self.answers.iter().all(|it| it.listed != panel) {
                self.keep(held.answer(state)?);
            }
        }
        if let Some(novelty) = Novelty::of(&mut self.answers) {
            novelty.mark_by_view(state)?;
        }
        let sources = state.sources()?;
        let is_narrowed = self.asked.is_filtered() || self.asked.question.view.is_some();
        let leads = Vec::from_iter(self.stand_ins.iter().filter(|it| it.lead.is_some()));
        for view in state
            .catalog
            .visible_views()
            .filter(|view| !used.contains(&view.name))
        {
            let is_of_lead = leads
                .iter()
                .any(|lead| sources.get(&view.id) == Some(&lead.sources));
            if is_narrowed && !leads.is_empty() && !is_of_lead {
                continue;
            }
            match self.asked.of_view(&ViewShape::of_view(view), &resources) {
                Some(question) => self.page.views.push(ViewPanel::of(state, view, question)?),
                None => self.page.unfit.push(view.name.clone()),
            }
        }
        // With the logs, the panels have all that those views could have said.
        self.page.unfit.retain(|_| !self.page.has_logs);
        let followed = Followed::of(state)?;
        self.page.sources = followed.panel();
        self.page.followed = Some(followed);
        Ok(())
    }

    fn finish(self) -> Page {
        let Maker {
            mut page,
            mut answers,
            are_logs_whole,
            ..
        } = self;
        if !are_logs_whole && page.followed.is_some() {
            let of_logs = answers
                .iter_mut()
                .filter(|it| it.call.command != Command::View);
            of_logs.for_each(Answered::mark_partial);
        }
        answers.sort_by_key(|it| PANELS.iter().position(|panel| *panel == it.listed));
        let summaries = (answers.iter().map(Answered::summary))
            .chain(page.views.iter().map(ViewPanel::summary));
        (page.warnings).extend(summaries.flat_map(|summary| summary.warnings.iter().cloned()));
        answers.retain(|it| !matches!(&it.figures, Figures::Table(table) if table.rows.is_empty()));
        let (requests, messages) = answers
            .into_iter()
            .partition(|it| it.listed.subject == Subject::Requests);
        page.sections = [requests, messages]
            .into_iter()
            .filter_map(Section::of)
            .collect();
        // An application's errors come first, and a server's requests.
        if let [requests, messages] = &page.sections[..]
            && requests.lines() * 10 < messages.lines() * if messages.has_errors() { 9 } else { 5 }
        {
            page.sections.reverse();
        }
        page
    }
}
