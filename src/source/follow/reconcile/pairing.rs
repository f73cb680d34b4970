//! Pairs claimants with files when several look alike (a bipartite matching, by augmenting paths).

/// Each file's claimant, given each claimant's choices in order of preference.
///
/// An earlier claimant never goes without for a later one, but moves to another of its choices.
pub fn pair_up(choices: &[Vec<usize>], files: usize) -> Vec<Option<usize>> {
    let mut owners = vec![None; files];
    for claimant in 0..choices.len() {
        place(claimant, choices, &mut owners, &mut vec![false; files]);
    }
    owners
}

fn place(
    claimant: usize,
    choices: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let mut wanted = choices[claimant].iter().copied();
    let free = wanted.clone().find(|&file| owners[file].is_none());
    let file = free.or_else(|| {
        wanted.find(|&file| {
            !std::mem::replace(&mut tried[file], true)
                && owners[file].is_some_and(|owner| place(owner, choices, owners, tried))
        })
    });
    if let Some(file) = file {
        owners[file] = Some(claimant);
    }
    file.is_some()
}

#[cfg(test)]
mod tests {
    use super::pair_up;

    #[test]
    fn an_earlier_claimant_moves_over_but_never_goes_without() {
        assert_eq!(
            pair_up(&[vec![0, 1], vec![0], vec![0, 1]], 3),
            [Some(1), Some(0), None]
        );
    }
}
