use candle_core::{Device, Tensor, Var};
use candle_nn::Optimizer;

use super::optimiser::{AdamW, accumulate};
use super::*;
use crate::beliefs::model::Tensors;
use crate::beliefs::tests::{CONTEXT, ScriptedLlm, UNTIL, markets, settings, trained};
use crate::engine::Parameters;

#[test]
fn the_periods_follow_each_other_and_share_no_day() {
    let records = markets(0.06);
    let [training, validation, calibration] =
        split::by_time(&records, Some(UNTIL)).unwrap().map(|own| split::period(&own));
    // 15% of 149 days, for four markets.
    assert_eq!([training.records, validation.records, calibration.records], [420, 88, 88]);
    assert!(training.to < validation.from && validation.to < calibration.from && calibration.to < UNTIL);
}

#[test]
fn the_heads_gradients_are_those_of_finite_differences() {
    let (records, mut backbone) = (markets(0.06), Backbone::frozen(Box::new(ScriptedLlm)));
    let taught = examples(&Vec::from_iter(&records[..12]), &mut backbone, 0.05, &CONTEXT).unwrap();
    let heads = Heads::new(&sample_states(&taught, &mut backbone, &settings(1)).unwrap(), 0).unwrap();
    let (mut model, batch) = (Model { heads, backbone, unit: 0.05 }, Vec::from_iter(&taught));
    // The last layers start at zero, which lets no gradient through.
    for name in ["prior.2.weight", "world.2.weight"] {
        model.heads.0[name]
            .set(&Tensor::arange(0_f32, 64.0, &Device::Cpu).unwrap().sin().unwrap().unsqueeze(0).unwrap())
            .unwrap();
    }
    let (ours, _) = gradients(&mut model, &batch, None).unwrap();
    assert_eq!(ours.len(), 12);
    // A softmax is blind to a bias that all its logits share.
    for (name, gradient) in ours.iter().filter(|(name, _)| *name != "prior.2.bias") {
        let size = f64::from(gradient.sqr().unwrap().sum_all().unwrap().to_scalar::<f32>().unwrap()).sqrt();
        let start = model.heads.0[name].copy().unwrap().detach();
        let [ahead, behind, _] = [2e-3, -2e-3, 0.0].map(|step| {
            model.heads.0[name].set(&(&start + (gradient * (step / size)).unwrap()).unwrap()).unwrap();
            mean_losses(&mut model, &batch).unwrap().iter().sum::<f64>()
        });
        assert!(((ahead - behind) / 4e-3 / size - 1.0).abs() < 0.03, "{name}: {size}, {}", (ahead - behind) / 4e-3);
    }
}

#[test]
fn the_optimiser_takes_the_steps_of_candles_adamw() {
    let [ours, theirs] = [(); 2].map(|()| Var::new(&[0.3_f32, -0.2, 0.1], &Device::Cpu).unwrap());
    let (parameters, mut optimiser) = (Parameters::from([("x".into(), ours.clone())]), AdamW::default());
    let mut peer = candle_nn::AdamW::new_lr(vec![theirs.clone()], 0.05).unwrap();
    for step in 1..=12 {
        let ([own, other], mut sums) = ([&ours, &theirs].map(|x| x.sqr().unwrap().sum_all().unwrap()), Tensors::new());
        accumulate(&mut sums, &parameters, own.backward().unwrap()).unwrap();
        optimiser.step(&parameters, &sums, step, |_| 0.05).unwrap();
        peer.backward_step(&other).unwrap();
    }
    let [ours, theirs] = [ours, theirs].map(|x| x.to_vec1::<f32>().unwrap());
    assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5), "{ours:?} {theirs:?}");
}

#[test]
fn a_training_taken_further_ends_as_an_unbroken_one_and_another_is_refused() {
    let (records, [whole, resumed]) = (markets(0.06), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let early = trained(&records, &settings(2), resumed.path()).unwrap();
    let [a, b] = [&whole, &resumed].map(|folder| trained(&records, &settings(5), folder.path()).unwrap());
    assert!(json!(a) == json!(b) && a.weights != early.weights && a.epochs[..2] == early.epochs);

    let refusal = trained(&records, &Settings { seed: 1, ..settings(5) }, whole.path()).unwrap_err();
    assert!(refusal.message.ends_with("differs in --seed"), "{refusal}");
    assert!(trained(&records[1..], &settings(5), whole.path()).unwrap_err().message.contains("its records"));
}

#[test]
fn it_stops_early_and_keeps_the_best_epoch() {
    let (records, [stopped, best]) = (markets(0.0), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let card = trained(&records, &Settings { patience: Some(3), ..settings(500) }, stopped.path()).unwrap();
    assert!(card.epochs.len() < 500);
    assert_eq!(trained(&records, &settings(card.epochs.len() - 3), best.path()).unwrap().weights, card.weights);
}
