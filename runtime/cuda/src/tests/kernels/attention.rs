use crate::axis::Axis;
use crate::device::Format::{Bf16, F32};
use crate::kernels::{Attention, Split};
use crate::tests::numbers::dot;
use crate::tests::rig::Rig;

/// Softmax weights, a biased query and the means of parts are each rounded to bf16.
const SLACK: f32 = 0.03;

fn attend(query: &[f32], scale: f32, memory: &[(&[f32], &[f32])]) -> Vec<f32> {
    let weight = |(key, _): &(&[f32], _)| (scale * dot(query, key)).exp();
    let weights: Vec<_> = memory.iter().map(weight).collect();
    let total: f32 = weights.iter().sum();
    let mean =
        |i| memory.iter().zip(&weights).map(|((_, value), w)| w * value[i]).sum::<f32>() / total;
    (0..query.len()).map(mean).collect()
}

#[test]
fn each_head_of_each_picture_attends_to_its_own_tokens() {
    let mut rig = Rig::new();
    for (pictures, tokens, heads, head) in [(2, 256, 2, 72), (3, 21, 4, 8)] {
        let (width, scale) = (heads * head, (head as f32).sqrt().recip());
        let qkv = rig.random(pictures * tokens * 3 * width, 2.0, Bf16);
        let bias = rig.random(width, 1.0, F32);
        let part = |row: usize, kind: usize, column: usize| {
            &qkv.values[(3 * row + kind) * width + column..][..head]
        };
        let mut expected = Vec::new();
        for row in 0..pictures * tokens {
            for column in (0..width).step_by(head) {
                let query = part(row, 0, column).iter().zip(&bias.values[column..]);
                let query: Vec<_> = query.map(|(value, bias)| value + bias).collect();
                let others = (row / tokens * tokens..).take(tokens);
                let memory: Vec<_> =
                    others.map(|row| (part(row, 1, column), part(row, 2, column))).collect();
                expected.extend(attend(&query, scale, &memory));
            }
        }
        let attention = Attention {
            query_bias: bias.address,
            ..Attention::of_pictures(
                qkv.address,
                3 * width,
                Axis::heads(heads, head),
                pictures,
                tokens,
            )
        };
        check(&mut rig, attention, &expected);
    }
}

#[test]
fn prefix_tokens_see_only_the_valid_keys() {
    for (tokens, valid, heads, head) in [(96, 77, 8, 256), (9, 1, 3, 16)] {
        check_gemma(&[], tokens, valid, heads, head);
    }
}

#[test]
fn action_tokens_see_the_prefix_and_their_own_horizon() {
    // Some parts then hold no key that a query may see, and in the second case no key at all.
    check_gemma(&[5, 30, 35], 330, 301, 2, 256);
    check_gemma(&[1, 70, 3], 900, 40, 8, 16);
}

/// Without horizons, the prefix attends to itself.
fn check_gemma(horizons: &[usize], capacity: usize, valid: usize, heads: usize, head: usize) {
    let mut rig = Rig::new();
    let groups = horizons.iter().enumerate().flat_map(|(group, &rows)| vec![group; rows]);
    let groups: Vec<_> = groups.collect();
    let (own, scale) = (groups.len(), (head as f32).sqrt().recip());
    let tokens = if own > 0 { own } else { capacity };
    let queries = rig.random(tokens * heads * head, 2.0, Bf16);
    let mut cache = rig.draw((own + valid) * 2 * head, 2.0, Bf16);
    cache.resize((own + capacity) * 2 * head, f32::NAN);
    let cache = rig.put(cache, Bf16);

    let mut expected = Vec::new();
    for (index, query) in queries.values.chunks(head).enumerate() {
        let rows = cache.values.chunks(2 * head).enumerate().take(own + valid);
        let seen = rows.filter(|&(key, _)| key >= own || groups[key] == groups[index / heads]);
        let memory: Vec<_> = seen.map(|(_, row)| row.split_at(head)).collect();
        expected.extend(attend(query, scale, &memory));
    }
    let mut attention = Attention {
        more_keys: rig.indices(&[valid]),
        most_keys: own + capacity,
        ..Attention::on_cache(queries.address, cache.address, Axis::heads(heads, head), tokens)
    };
    if own > 0 {
        let split =
            Split::allocate(&mut *rig.device, tokens * heads, head, own + capacity).unwrap();
        attention = Attention {
            fixed_keys: own,
            groups: rig.indices(&groups),
            split: Some(split),
            ..attention
        };
    }
    check(&mut rig, attention, &expected);
}

fn check(rig: &mut Rig, attention: Attention, expected: &[f32]) {
    for (chip, format) in
        rig.chips().into_iter().chain(rig.hoppers()).zip(rig.formats().into_iter().cycle())
    {
        let output = rig.output(expected.len(), format);
        rig.run(&attention.steps(chip, output));
        rig.expect(output, expected, SLACK, &format!("{attention:?} on {chip:?}"));
    }
}
