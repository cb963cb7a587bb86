//! Gemma's byte-pair encoding, for a bundle that takes any prompt.

use std::collections::HashMap;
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
    /// Pieces that are taken whole wherever they occur, longest first.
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
    /// The rank of the piece that it would make with the next.
    merge: Option<u32>,
}

impl From<Model> for Tokenizer {
    fn from(model: Model) -> Self {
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
        (0..symbols.len()).for_each(|index| self.rank(&text, &mut symbols, index));
        let candidate = |(index, symbol): (usize, &Symbol)| Some((symbol.merge?, index));
        while let Some((_, index)) = symbols.iter().enumerate().filter_map(candidate).min() {
            symbols[index].end = symbols.remove(index + 1).end;
            self.rank(&text, &mut symbols, index);
            self.rank(&text, &mut symbols, index.saturating_sub(1));
        }

        let mut tokens = Vec::new();
        for piece in symbols.iter().map(|symbol| &text[symbol.start..symbol.end]) {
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
            let reserved = self.0.reserved.iter().find(|piece| text[start..].starts_with(*piece));
            let end = start + reserved.map_or(character.len_utf8(), String::len);
            symbols.push(Symbol { start, end, is_reserved: reserved.is_some(), merge: None });
            start = end;
        }
        symbols
    }

    fn rank(&self, text: &str, symbols: &mut [Symbol], index: usize) {
        symbols[index].merge = match &symbols[index..] {
            [left, right, ..] if !left.is_reserved && !right.is_reserved => {
                self.0.pieces.get(&text[left.start..right.end]).and_then(|&(_, rank)| rank)
            }
            _ => None,
        };
    }
}
