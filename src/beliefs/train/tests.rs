//! Tests the split, the gradients against finite differences, the optimiser against candle's, resuming, and early
//! stopping.

use candle_core::{Device, Var};
use candle_nn::Optimizer;

use super::optimiser::{AdamW, accumulate};
use super::*;
use crate::beliefs::model::Tensors;
use crate::beliefs::model::card::Periods;
use crate::beliefs::tests::{CONTEXT, ScriptedLlm, UNTIL, markets, settings, trained};
use crate::engine::Parameters;

#[test]
fn the_periods_follow_each_other_and_share_no_day() {
    let records = markets(0.06);
    let Periods { training, validation, calibration } = Splits::by_time(&records, Some(UNTIL)).unwrap().periods();
    // Each held-out split has 15% of 149 days, for four markets.
    assert_eq!([training.records, validation.records, calibration.records], [420, 88, 88]);
    assert!(training.to < validation.from && validation.to < calibration.from && calibration.to < UNTIL);
}

#[test]
fn the_heads_gradients_are_those_of_finite_differences() {
    let records = markets(0.06);
    let mut backbone = Backbone::frozen(Box::new(ScriptedLlm));
    let examples = make_examples(&Vec::from_iter(&records[..12]), &mut backbone, 0.05, &CONTEXT).unwrap();
    let heads = Heads::new(&sample_states(&examples, &mut backbone, &settings(1)).unwrap(), 0).unwrap();
    let mut model = Model { heads, backbone, move_scale: 0.05 };
    let batch = Vec::from_iter(&examples);
    // The last layers start at zero, which lets no gradient through.
    let nonzero = Tensor::arange(0_f32, 64.0, &Device::Cpu).unwrap().sin().unwrap().unsqueeze(0).unwrap();
    for name in ["prior.2.weight", "world.2.weight"] {
        model.heads.parameters[name].set(&nonzero).unwrap();
    }
    let (gradients, _) = batch_gradients(&mut model, &batch, None).unwrap();
    assert_eq!(gradients.len(), 12);
    // A softmax ignores a bias that all its logits share.
    for (name, gradient) in gradients.iter().filter(|(name, _)| *name != "prior.2.bias") {
        let norm = f64::from(gradient.sqr().unwrap().sum_all().unwrap().to_scalar::<f32>().unwrap()).sqrt();
        let start = model.heads.parameters[name].copy().unwrap().detach();
        let mut loss_at = |step: f64| {
            model.heads.parameters[name].set(&(&start + (gradient * (step / norm)).unwrap()).unwrap()).unwrap();
            mean_losses(&mut model, &batch).unwrap().total()
        };
        let slope = (loss_at(2e-3) - loss_at(-2e-3)) / 4e-3;
        assert!((slope / norm - 1.0).abs() < 0.03, "{name}: {norm}, {slope}");
        model.heads.parameters[name].set(&start).unwrap();
    }
}

#[test]
fn the_optimiser_takes_the_steps_of_candles_adamw() {
    let variable = || Var::new(&[0.3_f32, -0.2, 0.1], &Device::Cpu).unwrap();
    let loss = |x: &Var| x.sqr().unwrap().sum_all().unwrap();
    let ours = variable();
    let theirs = variable();
    let parameters = Parameters::from([("x".into(), ours.clone())]);
    let mut optimiser = AdamW::default();
    let mut reference = candle_nn::AdamW::new_lr(vec![theirs.clone()], 0.05).unwrap();
    for step in 1..=12 {
        let mut gradients = Tensors::new();
        accumulate(&mut gradients, &parameters, loss(&ours).backward().unwrap()).unwrap();
        optimiser.step(&parameters, &gradients, step, |_| 0.05).unwrap();
        reference.backward_step(&loss(&theirs)).unwrap();
    }
    let ours = ours.to_vec1::<f32>().unwrap();
    let theirs = theirs.to_vec1::<f32>().unwrap();
    assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5), "{ours:?} {theirs:?}");
}

#[test]
fn a_resumed_training_equals_an_unbroken_one_and_other_settings_are_refused() {
    let records = markets(0.06);
    let whole = tempfile::tempdir().unwrap();
    let resumed = tempfile::tempdir().unwrap();
    let early = trained(&records, &settings(2), resumed.path()).unwrap();
    let unbroken = trained(&records, &settings(5), whole.path()).unwrap();
    let extended = trained(&records, &settings(5), resumed.path()).unwrap();
    assert_eq!(json!(unbroken), json!(extended));
    assert_ne!(unbroken.weights_hash, early.weights_hash);
    assert_eq!(unbroken.epochs[..2], early.epochs);

    let refusal = trained(&records, &Settings { seed: 1, ..settings(5) }, whole.path()).unwrap_err();
    assert!(refusal.message.ends_with("differs in --seed"), "{refusal}");
    assert!(trained(&records[1..], &settings(5), whole.path()).unwrap_err().message.contains("its records"));
}

#[test]
fn it_stops_early_and_keeps_the_best_epoch() {
    let records = markets(0.0);
    let stopped = tempfile::tempdir().unwrap();
    let best = tempfile::tempdir().unwrap();
    let card = trained(&records, &Settings { patience: Some(3), ..settings(500) }, stopped.path()).unwrap();
    assert!(card.epochs.len() < 500);
    assert_eq!(
        trained(&records, &settings(card.epochs.len() - 3), best.path()).unwrap().weights_hash,
        card.weights_hash
    );
}
