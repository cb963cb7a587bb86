use serde::Deserialize;

use crate::tokenizer::Tokenizer;
use crate::{InputError, SpecError};

/// Bins that the range -1 to 1 is cut into. One more holds everything below it.
const BINS: usize = 256;

/// Stands in for the tokenizer: every piece of text that a prompt can hold, already tokenised.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenTable {
    /// The tasks that the bundle can be given. The first is the default.
    pub prompts: Vec<Prompt>,
    /// The tokens of each bin, lowest first. Empty where the prompt holds no state.
    values: Vec<Vec<u32>>,
    /// Every token that can occur, ascending. A token's index is its row of the embedding.
    pub vocabulary: Vec<u32>,
    /// The most tokens that the network saw in training.
    pub limit: usize,
    /// Whether training cut longer prompts at the limit.
    pub truncate: bool,
    /// Present if the bundle takes any prompt. Its vocabulary is then the whole one.
    tokenizer: Option<Tokenizer>,
}

/// One task.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    /// As it was given at export.
    pub text: String,
    head: Vec<u32>,
    tail: Vec<u32>,
    /// Where the policy was trained with advantage labels, `head` says positive.
    negative_head: Option<Vec<u32>>,
    unlabelled_head: Option<Vec<u32>>,
}

/// What a prompt says of the advantage. A policy that was trained without labels has only one prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Label {
    Positive,
    Negative,
    None,
}

impl Prompt {
    fn head(&self, label: Label) -> &Vec<u32> {
        match label {
            Label::Positive => None,
            Label::Negative => self.negative_head.as_ref(),
            Label::None => self.unlabelled_head.as_ref(),
        }
        .unwrap_or(&self.head)
    }

    fn heads(&self) -> [&Vec<u32>; 3] {
        [Label::Positive, Label::Negative, Label::None].map(|label| self.head(label))
    }
}

impl TokenTable {
    /// Whether the state is written into the prompt as digits.
    pub fn holds_state(&self) -> bool {
        !self.values.is_empty()
    }

    /// Whether the prompts carry an advantage label.
    pub fn is_labelled(&self) -> bool {
        self.prompts.iter().all(|prompt| prompt.unlabelled_head.is_some())
    }

    /// Whether there is only one task that it can be given.
    pub fn has_one_task(&self) -> bool {
        self.prompts.len() == 1 && self.tokenizer.is_none()
    }

    pub(crate) fn find(&self, text: &str, state_values: usize) -> Result<Prompt, InputError> {
        let exported = self.prompts.iter().find(|prompt| prompt.text == text).cloned();
        let prompt = exported.or_else(|| self.tokenize(text)).ok_or_else(|| {
            let known = self.prompts.iter().map(|prompt| prompt.text.clone()).collect();
            InputError::UnknownPrompt { asked: text.into(), known }
        })?;
        match self.overflow(&prompt, state_values) {
            Some(needed) => Err(InputError::PromptTooLong { needed, limit: self.limit }),
            None => Ok(prompt),
        }
    }

    /// The most tokens that a prompt can need, if that is more than it may have.
    fn overflow(&self, prompt: &Prompt, state_values: usize) -> Option<usize> {
        let digits = state_values * self.values.iter().map(Vec::len).max().unwrap_or(0);
        let head = prompt.heads().into_iter().map(Vec::len).max().unwrap_or(0);
        let needed = head + digits + prompt.tail.len();
        (needed > self.limit && !self.truncate).then_some(needed)
    }

    /// What export would have made of this task, if the tokenizer was kept.
    fn tokenize(&self, text: &str) -> Option<Prompt> {
        let tokenizer = self.tokenizer.as_ref()?;
        let head = |task: &str| {
            let task = task.trim().replace(['_', '\n'], " ");
            let opening = if self.holds_state() { format!("Task: {task}, State:") } else { task };
            [vec![tokenizer.start()], tokenizer.encode(&opening)].concat()
        };
        let labelled =
            |label| self.is_labelled().then(|| head(&format!("{text}\nAdvantage: {label}")));
        Some(Prompt {
            text: text.into(),
            head: labelled("positive").unwrap_or_else(|| head(text)),
            tail: self.prompts[0].tail.clone(),
            negative_head: labelled("negative"),
            unlabelled_head: self.is_labelled().then(|| head(text)),
        })
    }

    /// The tokens of one task with these normalised state values.
    pub(crate) fn encode(&self, prompt: &Prompt, label: Label, state: &[f64]) -> Vec<u32> {
        let (head, tail) = (prompt.head(label), &prompt.tail);
        let digits = state.iter().flat_map(|&value| &self.values[bin(value)]);
        head.iter().chain(digits).chain(tail).copied().take(self.limit).collect()
    }

    pub(crate) fn row(&self, token: u32) -> u32 {
        self.vocabulary.partition_point(|&known| known < token) as u32
    }

    pub(crate) fn validate(&self, state_values: usize) -> Result<(), SpecError> {
        let pieces =
            self.prompts.iter().flat_map(|prompt| prompt.heads().into_iter().chain([&prompt.tail]));
        let mut tokens = pieces.chain(&self.values).flatten();
        if self.prompts.is_empty()
            || ![0, BINS + 1].contains(&self.values.len())
            || !self.vocabulary.is_sorted()
            || tokens.any(|token| self.vocabulary.binary_search(token).is_err())
        {
            return Err(SpecError::TokenTable);
        }
        if self.tokenizer.as_ref().is_some_and(|whole| !whole.is_sound(self.vocabulary.len())) {
            return Err(SpecError::Tokenizer);
        }
        for prompt in &self.prompts {
            if self.tokenize(&prompt.text).is_some_and(|again| again.heads() != prompt.heads()) {
                return Err(SpecError::Tokenizer);
            }
            if let Some(needed) = self.overflow(prompt, state_values) {
                let (prompt, limit) = (prompt.text.clone(), self.limit);
                return Err(SpecError::PromptTooLong { prompt, state_values, needed, limit });
            }
        }
        Ok(())
    }
}

/// The index in `values`. Scaling comes first: adding 1 would round tiny negatives up to zero.
fn bin(normalized: f64) -> usize {
    let half = (BINS / 2) as f64;
    ((normalized * half).floor() + half + 1.0).clamp(0.0, BINS as f64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn bins_match_a_search_over_the_left_edges() {
        let edges: Vec<f64> = (0..256).map(|edge| -1.0 + f64::from(edge) / 128.0).collect();
        let near_edges = edges.iter().flat_map(|&edge| [edge.next_down(), edge, edge.next_up()]);
        for value in near_edges.chain([-1e300, -7.0, 1.0, 7.0, 1e300]) {
            assert_eq!(bin(value), edges.partition_point(|&edge| edge <= value), "{value:e}");
        }
    }

    #[test]
    fn the_last_of_125_values_still_changes_the_tokens() {
        let mut table = testing::spec().tokens;
        table.limit = 3 + 125 * 4;
        table.validate(125).unwrap();
        let mut state = [0.99; 125];
        let before = table.encode(&table.prompts[0], Label::Positive, &state);
        state[124] = 0.5;
        assert_ne!(table.encode(&table.prompts[0], Label::Positive, &state), before);
        assert_eq!(before.len(), table.limit);
    }

    #[test]
    fn a_prompt_that_might_not_fit_is_refused_unless_training_cut_it() {
        let mut table = testing::spec().tokens;
        table.limit = 2 + 125 * 4;
        let error = table.validate(125).unwrap_err().to_string();
        assert!(error.contains("503") && error.contains("502"), "{error}");
        table.truncate = true;
        table.validate(125).unwrap();
        assert_eq!(table.encode(&table.prompts[0], Label::Positive, &[0.99; 125]).len(), 502);
    }
}
