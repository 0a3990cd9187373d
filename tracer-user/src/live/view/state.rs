//! What the view shows, and how keys change that.

use std::sync::Arc;

use ratatui::widgets::TableState;

use super::keys::Action;
use super::panes::{self, Choice, Pane, Row};
use crate::profile::{Blame, Profile};

/// Indices into [`State::panes`]. The largest sites are between these two.
pub const GROWING: usize = 0;
pub const PROCESSES: usize = 2;

#[derive(Default)]
pub enum Page {
    #[default]
    Tables,
    /// A row of the pane that has the focus, as it was last seen.
    Opened(Row),
    Warnings,
    Help,
}

#[derive(Default)]
pub struct State {
    pub profile: Option<Arc<Profile>>,
    pub messages: Vec<String>,
    pub page: Page,
    pub panes: [(Pane, TableState); 3],
    /// An index into the panes.
    pub focus: usize,
    /// The first line shown of any page but the tables.
    pub scroll: usize,
    /// Whether file-backed memory is shown.
    pub files: bool,
    /// Unless the user has chosen one, the profile does.
    blame: Option<Blame>,
}

impl State {
    pub fn refresh(&mut self, profile: Arc<Profile>) {
        self.profile = Some(profile);
        self.fill_panes();
    }

    /// For the growing sites, and for the largest.
    fn blames(&self, profile: &Profile) -> [Blame; 2] {
        let traced = profile.report.settings.blame;
        let of_leaks = profile.report.leaks.first().map_or(traced, |leak| leak.blame);
        [of_leaks, traced].map(|usual| self.blame.unwrap_or(usual))
    }

    /// The chosen line stays with its row as the ranking changes, except at the top.
    fn fill_panes(&mut self) {
        let Some(profile) = &self.profile else { return };
        let [growing, largest] = self.blames(profile).map(|blame| Choice { blame, files: self.files });
        let fresh = [panes::growing(profile, growing), panes::largest(profile, largest), panes::processes(profile)];
        for ((pane, table), fresh) in self.panes.iter_mut().zip(fresh) {
            let chosen = table.selected().filter(|&index| index > 0).and_then(|index| pane.rows.get(index));
            let moved = chosen.and_then(|chosen| fresh.rows.iter().position(|row| row.details == chosen.details));
            table.select(moved.or(table.selected()).or(Some(0)));
            *pane = fresh;
        }
        if let Page::Opened(opened) = &mut self.page
            && let Some(row) = self.panes[self.focus].0.rows.iter().find(|row| row.details == opened.details)
        {
            *opened = row.clone();
        }
    }

    pub fn act(&mut self, action: Action) {
        let (pane, table) = &mut self.panes[self.focus];
        let chosen = table.selected().unwrap_or(0);
        match (action, &self.page) {
            (Action::Move(lines), Page::Tables) => {
                table.select(Some(chosen.saturating_add_signed(lines).min(pane.rows.len().saturating_sub(1))));
            }
            (Action::Move(lines), _) => self.scroll = self.scroll.saturating_add_signed(lines),
            (Action::NextPane, Page::Tables) => self.focus = (self.focus + 1) % self.panes.len(),
            (Action::Open, Page::Tables) => {
                if let Some(row) = pane.rows.get(chosen).cloned() {
                    self.turn_to(Page::Opened(row));
                }
            }
            (Action::Back | Action::Open | Action::NextPane, _)
            | (Action::Help, Page::Help)
            | (Action::Warnings, Page::Warnings) => self.turn_to(Page::Tables),
            (Action::Help, _) => self.turn_to(Page::Help),
            (Action::Warnings, _) => self.turn_to(Page::Warnings),
            (Action::Files, _) => {
                self.files = !self.files;
                self.fill_panes();
            }
            (Action::Blame, _) => {
                let blames = self.profile.as_ref().map(|profile| self.blames(profile));
                let shown = blames.map(|[growing, largest]| if self.focus == GROWING { growing } else { largest });
                self.blame = Blame::ALL.into_iter().find(|&blame| Some(blame) != shown);
                self.fill_panes();
            }
        }
    }

    fn turn_to(&mut self, page: Page) {
        (self.page, self.scroll) = (page, 0);
    }
}
