// cargo run --release --example run_study

fn main() -> Result<(), hearsay::Error> {
    let report = hearsay::Study::new("smoke").model("smollm2-135m").limit(1).run("runs/example")?;
    println!("the simulations are shown to be valid: {}", report.valid);
    for score in &report.results {
        let shares = [score.right, score.wrong, score.abstained];
        println!("{}, {}: MSR {:.2?}; right, wrong, abstained {shares:.2?}", score.model, score.condition, score.msr);
    }
    Ok(())
}
