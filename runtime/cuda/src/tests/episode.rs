//! Origami's parts, through the policy, against an episode that PyTorch has run in fp32.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;

use origami_policy::{Policy, Reference};

use super::emulator::Emulator;
use super::engine::{CASES, bundle};
use super::rig::{self, H100};
use crate::CudaEngine;

const CHUNKS: usize = 3;
const DELAY: usize = 2;
/// Our distance from fp32 over PyTorch's in bf16, which rounds its residual stream too. The emulator
/// gives at most a third, and a limit near that shows a small mistake.
const PYTORCH_RATIO: f64 = 0.6;

/// The RMS distance from the fp32 actions over the episode: ours, and PyTorch's in bf16.
fn errors(case: &str, commits: bool) -> [f64; 2] {
    let bundle = bundle(case);
    let engine = CudaEngine::load_on(rig::device(), &bundle).unwrap();
    let mut policy = Policy::new(bundle.spec().clone(), Box::new(engine), 0);
    let mut squares = [0.0; 2];
    for chunk in 0..CHUNKS {
        let [exact, rounded] = ["exact", "rounded"].map(|kind| {
            let file = fs::read(CASES.join(format!("{case}/{chunk}.{kind}.safetensors"))).unwrap();
            Reference::parse(&file, bundle.spec()).unwrap()
        });
        let ours = policy.infer(&exact.observation, Some(&exact.noise), DELAY).unwrap().actions;
        // Outside the episode, so it must not disturb what has been staged.
        policy
            .check(&bundle.reference().unwrap(), bundle.support("cuda").unwrap().tolerance)
            .unwrap();
        if commits {
            policy.commit().unwrap();
        }
        for (sum, actions) in squares.iter_mut().zip([ours, rounded.actions]) {
            let misses = actions.iter().zip(&exact.actions).map(|(a, b)| (a - b).powi(2));
            *sum += misses.sum::<f64>() / (CHUNKS * actions.len()) as f64;
        }
    }
    squares.map(f64::sqrt)
}

#[test]
fn each_part_and_all_together_are_closer_to_fp32_than_pytorchs_bf16() {
    let parts = ["mixture", "coherence", "identity", "memory", "chunking", "advantage", "all"];
    for part in parts {
        let [ours, pytorch] = errors(&format!("episode-{part}"), true);
        println!("\nerror: {part} {ours:.2e}; PyTorch {pytorch:.2e}");
        assert!(ours <= PYTORCH_RATIO * pytorch, "{part}: {ours:.2e} against {pytorch:.2e}");
    }
}

#[test]
fn a_warm_up_records_the_passes_of_other_guidance_before_the_first_chunk() {
    let bundle = bundle("episode-mixture");
    let (emulator, reference) = (Emulator::new(H100), bundle.reference().unwrap());
    let recordings = emulator.recordings.clone();
    let engine = CudaEngine::load_on(Box::new(emulator), &bundle).unwrap();
    let mut policy = Policy::new(bundle.spec().clone(), Box::new(engine), 0);
    let mut tuning = policy.spec().tuning.clone();
    tuning.set("coherence.scale=2").unwrap();
    policy.set_tuning(tuning).unwrap();

    let loaded = recordings.load(Relaxed);
    policy.warm_up(&reference).unwrap();
    let warm = recordings.load(Relaxed);
    policy.infer(&reference.observation, None, 0).unwrap();
    assert!(loaded < warm && warm == recordings.load(Relaxed));
}

#[test]
fn a_memory_that_is_never_committed_would_fail_that() {
    let [ours, pytorch] = errors("episode-memory", false);
    assert!(ours > PYTORCH_RATIO * pytorch, "{ours:.2e} against {pytorch:.2e}");
}
