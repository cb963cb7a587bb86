//! Finds the turning points that smoothing must not round off, such as the bottom of a crease.

/// How far a joint must move towards and away from a turning point, rad. Less is taken for noise.
pub const PROMINENCE: f64 = 0.02;
/// The fewest steps between a turning point and another keyframe, and between any keyframe and the
/// hand-over. Closer constraints turn noise into large swings.
pub const SPACING: usize = 3;

/// Adds the prominent turning points of `samples`, from `earliest` on, to `keyframes`.
pub fn add_turning_points(samples: &[f64], earliest: usize, keyframes: &mut Vec<usize>) {
    // The extremes since the last turn, and whether the joint was last seen rising.
    let (mut lowest, mut highest) = (0, 0);
    let mut rising = None;
    for (index, &sample) in samples.iter().enumerate() {
        if sample < samples[lowest] {
            lowest = index;
        }
        if sample > samples[highest] {
            highest = index;
        }
        let (turn, now_rising) = if rising != Some(true) && sample - samples[lowest] > PROMINENCE {
            (lowest, true)
        } else if rising != Some(false) && samples[highest] - sample > PROMINENCE {
            (highest, false)
        } else {
            continue;
        };
        let is_clear = keyframes.iter().all(|other| other.abs_diff(turn) >= SPACING);
        if rising.is_some() && turn >= earliest && is_clear {
            keyframes.push(turn);
        }
        (lowest, highest, rising) = (index, index, Some(now_rising));
    }
}
