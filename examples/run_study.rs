// cargo run --release --example run_study

fn main() -> Result<(), hearsay::Error> {
    let report = hearsay::Study::new("smoke").model("smollm2-135m").limit(1).run("runs/example")?;
    println!("the simulations are shown to be valid: {}", report.valid);
    for score in &report.results {
        println!("{}, {}: {:.2?} of {} episodes", score.model, score.condition, score.accuracy, score.n);
    }
    Ok(())
}
