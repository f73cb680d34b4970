//! The views of a scratch store as the source of a query's counts. Where windows are compared, each has a view.

use anyhow::Result;

use super::counts::Counts;
use super::engine::Engine;
use super::execute::Query;
use super::plan::Plan;
use super::question::Question;
use super::shape::ViewShape;
use crate::count::Scratch;
use crate::store::{Catalog, Snapshot, ViewId};

pub struct ScratchState<'a> {
    pub engine: &'a Engine,
    snapshot: Snapshot,
    catalog: &'a Catalog,
}

impl<'a> ScratchState<'a> {
    pub fn of(engine: &'a Engine, scratch: &'a Scratch) -> Result<ScratchState<'a>> {
        Ok(ScratchState {
            engine,
            snapshot: scratch.store.snapshot()?,
            catalog: scratch.store.catalog(),
        })
    }

    /// `sides` have counted the windows of `question`, and have this `shape`.
    pub fn query(
        &self,
        shape: &ViewShape,
        sides: &[ViewId],
        question: &Question,
    ) -> Result<Query<'_>> {
        let plan = Plan::new(shape, question, &self.engine.resources())?;
        let compared = &sides[..question.sides().len()];
        let counts = Counts::of_sides(&self.snapshot, self.catalog, compared)?;
        let horizons = self.catalog.views[sides[0].0 as usize].horizons.as_ref();
        let mut query = Query::new(self.engine, plan, counts, horizons)?;
        query.summary.coverage = question.period.of_lines(None, question.now);
        Ok(query)
    }
}
