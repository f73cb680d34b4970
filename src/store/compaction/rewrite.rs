//! Writes what some runs hold as one new run, and lets the caller correct it on the way.

use std::ops::RangeInclusive;

use crate::hash::Hash;
use crate::store::Result;
use crate::store::database::Transaction;
use crate::store::runs::{
    Amount, KeyAt, OrderedScan, Page, Run, RunBuilder, RunSet, Scanner, Step,
};
use crate::store::view::Content;
use crate::value::Value;

/// A key, or one of its values, on its way into the new run. Its amounts may be lowered.
pub struct Passing<'a> {
    pub hash: Hash,
    /// Empty in a measure table.
    pub key: &'a [u8],
    pub value: Option<Value<'a>>,
    pub amount: &'a mut Amount,
    /// Empty where the new run has no series.
    pub steps: &'a mut Vec<Step>,
}

/// Pushes what it `keeps` of `inputs` among `hashes` into a builder of `output`, which is left to finish.
pub fn rewrite_part(
    inputs: &RunSet,
    output: &Run,
    hashes: RangeInclusive<Hash>,
    memory: usize,
    mut keeps: impl FnMut(Passing) -> Result<bool>,
    mut emit: impl FnMut(Vec<Page>) -> Result<()>,
) -> Result<RunBuilder> {
    let mut builder = RunBuilder::part(output, inputs.layout, hashes.clone());
    let round = (output.series_grain()).map(|grain| move |time| grain.at(time).start);
    let mut scan = OrderedScan::new(Scanner::with_steps(inputs, hashes, memory, round));
    let mut steps = Vec::new();
    while let Some(mut total) = scan.advance()? {
        let hash = total.hash;
        if inputs.content == Content::Values {
            scan.each_value(|value, mut lines, steps| {
                let passing = Passing {
                    hash,
                    key: &[],
                    value: Some(value),
                    amount: &mut lines,
                    steps,
                };
                if keeps(passing)? {
                    builder.push_value(value, lines.count, steps)?;
                }
                builder.take_pages().map_or(Ok(()), &mut emit)
            })?;
            builder.end_values(hash)?;
            continue;
        }
        scan.steps(&mut steps)?;
        let key = match inputs.content == Content::Keys && inputs.layout.text {
            true => scan.text()?,
            false => &[],
        };
        let passing = Passing {
            hash,
            key,
            value: None,
            amount: &mut total.amount,
            steps: &mut steps,
        };
        if keeps(passing)? {
            let key = match inputs.layout.text {
                true => KeyAt::Text(key),
                false => KeyAt::Input(total.offset),
            };
            builder.push(hash, total.amount, &steps, key)?;
            builder.take_pages().map_or(Ok(()), &mut emit)?;
        }
    }
    Ok(builder)
}

/// Puts what it `keeps` of `inputs` into `transaction` as the run `output`, unless that is nothing.
pub fn rewrite(
    inputs: &RunSet,
    output: &Run,
    memory: usize,
    transaction: &mut Transaction,
    keeps: impl FnMut(Passing) -> Result<bool>,
) -> Result<Run> {
    let emit = |pages: Vec<Page>| transaction.put_pages(&pages);
    let (run, pages) =
        rewrite_part(inputs, output, 0..=Hash::MAX, memory, keeps, emit)?.finish()?;
    if run.records > 0 {
        transaction.put_pages(&pages)?;
        transaction.put_run(&run)?;
    }
    Ok(run)
}
