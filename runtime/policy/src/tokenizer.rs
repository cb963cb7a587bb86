//! Gemma's byte-pair encoding, for a bundle that takes any prompt.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter::successors;
use std::sync::Arc;

use serde::Deserialize;

/// Stands for a space in every piece.
const SPACE: &str = "\u{2581}";

/// Clones share the pieces.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Model")]
pub struct Tokenizer(Arc<Model>);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    start: u32,
    /// Each piece's token, and its rank if merging can make it. The lowest rank is merged first.
    pieces: HashMap<String, (u32, Option<u32>)>,
    /// Pieces that are taken whole wherever they occur.
    reserved: Vec<String>,
    /// The token of each byte, for characters that have no piece.
    bytes: Vec<u32>,
    /// Texts, with the tokens that the checkpoint's own tokenizer gave them.
    samples: Vec<(String, Vec<u32>)>,
}

/// A stretch of the text that will become one token, or one for each of its bytes.
struct Symbol {
    start: usize,
    end: usize,
    is_reserved: bool,
    /// Its neighbours among the symbols that are left.
    before: Option<usize>,
    after: usize,
    /// The rank of the piece that it would make with the next.
    merge: Option<u32>,
}

impl From<Model> for Tokenizer {
    fn from(mut model: Model) -> Self {
        // Those that begin with one byte are then neighbours, and each comes before its prefixes.
        model.reserved.sort_unstable_by(|a, b| b.cmp(a));
        Self(Arc::new(model))
    }
}

impl Tokenizer {
    pub fn start(&self) -> u32 {
        self.0.start
    }

    /// Whether it reproduces its samples, and gives only tokens below `vocabulary`.
    pub fn is_sound(&self, vocabulary: usize) -> bool {
        let Model { start, pieces, reserved, bytes, samples } = &*self.0;
        let mut tokens = pieces.values().map(|(token, _)| token).chain(bytes).chain([start]);
        tokens.all(|&token| (token as usize) < vocabulary)
            && bytes.len() == 256
            && !reserved.contains(&String::new())
            && samples.iter().all(|(text, tokens)| self.encode(text) == *tokens)
    }

    pub fn encode(&self, text: &str) -> Vec<u32> {
        let text = text.replace(' ', SPACE);
        let mut symbols = self.split(&text);
        self.merge(&text, &mut symbols);
        let mut tokens = Vec::new();
        for symbol in successors(symbols.first(), |symbol| symbols.get(symbol.after)) {
            let piece = &text[symbol.start..symbol.end];
            match self.0.pieces.get(piece) {
                Some(&(token, _)) => tokens.push(token),
                None => tokens.extend(piece.bytes().map(|byte| self.0.bytes[usize::from(byte)])),
            }
        }
        tokens
    }

    /// Reserved pieces and single characters.
    fn split(&self, text: &str) -> Vec<Symbol> {
        let (mut symbols, mut start) = (Vec::new(), 0);
        while let Some(character) = text[start..].chars().next() {
            let reserved = self.longest_reserved(&text[start..]);
            let end = start + reserved.map_or(character.len_utf8(), String::len);
            let (before, after) = (symbols.len().checked_sub(1), symbols.len() + 1);
            let is_reserved = reserved.is_some();
            symbols.push(Symbol { start, end, is_reserved, before, after, merge: None });
            start = end;
        }
        symbols
    }

    fn longest_reserved(&self, text: &str) -> Option<&String> {
        let all = &self.0.reserved;
        let below = all[all.partition_point(|piece| piece.as_str() > text)..].iter();
        let mut alike = below.take_while(|piece| piece.bytes().next() == text.bytes().next());
        alike.find(|piece| text.starts_with(*piece))
    }

    /// Joins neighbours while any make a piece: the lowest rank first, and of equals the leftmost.
    fn merge(&self, text: &str, symbols: &mut [Symbol]) {
        let mut queue: BinaryHeap<_> =
            (0..symbols.len()).filter_map(|index| self.rank(text, symbols, index)).collect();
        while let Some(Reverse((rank, index))) = queue.pop() {
            // An earlier merge has changed this pair.
            if symbols[index].merge != Some(rank) {
                continue;
            }
            let Symbol { end, after, ref mut merge, .. } = symbols[symbols[index].after];
            *merge = None;
            (symbols[index].end, symbols[index].after) = (end, after);
            if let Some(next) = symbols.get_mut(after) {
                next.before = Some(index);
            }
            let changed = symbols[index].before.into_iter().chain([index]);
            queue.extend(changed.filter_map(|index| self.rank(text, symbols, index)));
        }
    }

    /// Notes what a symbol would make with the next, and gives that merge's place in the queue.
    fn rank(
        &self,
        text: &str,
        symbols: &mut [Symbol],
        index: usize,
    ) -> Option<Reverse<(u32, usize)>> {
        let left = &symbols[index];
        let right = symbols.get(left.after).filter(|right| !left.is_reserved && !right.is_reserved);
        let merge = right.and_then(|right| self.0.pieces.get(&text[left.start..right.end])?.1);
        symbols[index].merge = merge;
        Some(Reverse((merge?, index)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lowest_rank_merges_first_and_the_longest_reserved_piece_is_taken_whole() {
        let tokenizer: Tokenizer = serde_json::from_value(json!({
            "start": 0, "bytes": (1000..1256).collect::<Vec<_>>(), "samples": [],
            "reserved": ["<", "<ab>", "<a"],
            "pieces": {
                "a": [1, null], "b": [2, null], "ba": [3, 0], "aa": [4, 1], "ab": [5, 2],
                "aaaa": [6, 3], "aba": [7, 4], "<": [8, null], "<a": [9, null], "<ab>": [10, null],
            },
        }))
        .unwrap();
        let cases: [(&str, &[u32]); 6] = [
            ("", &[]),
            ("aaa", &[4, 1]),
            ("aaaaa", &[6, 1]),
            ("abab", &[7, 2]),
            ("aabaé", &[4, 3, 1195, 1169]),
            ("a<ab><aab<b", &[1, 10, 9, 5, 8, 2]),
        ];
        for (text, tokens) in cases {
            assert_eq!(tokenizer.encode(text), tokens, "{text}");
        }
    }
}
