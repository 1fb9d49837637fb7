//! Tests that the sentences claim no more than their intervals allow, and that no format treats a name as markup.
//! scripts/browser-check tests the page itself.

use super::charts::{Colour, Column, Intervals, Mark};
use super::document::{Block, ChartSvg, Section};
use super::link::Link;
use super::tables::{Cell, Table};
use super::words::Unit;
use super::{files, findings, latex, markdown};
use crate::analysis::{EpisodeMean, Measure};

fn sentence(effects: &[(f64, Option<[f64; 2]>)]) -> String {
    let mean = |(estimate, ci): &(f64, _)| EpisodeMean {
        estimate: Some(*estimate),
        ci: *ci,
        n: 20,
        scenarios: 10,
        shares: None,
    };
    findings::effect(
        "It",
        Measure::Accuracy,
        &["a", "b", "c", "d"].into_iter().zip(effects.iter().map(mean)).collect::<Vec<_>>(),
    )
}

fn chart(name: &'static str, model: &str, estimate: Option<f64>) -> Block {
    let mark = estimate.map(|estimate| Mark { estimate, ci: None, link: Some(Link::to(model, "neutral")) });
    let columns = vec![Column { title: "Accuracy".into(), colour: Colour::Blue, marks: vec![mark] }];
    Intervals { unit: Unit::Share, rows: vec![model.into()], columns, reference: None }.chart(name, "Title")
}

#[test]
fn a_direction_is_claimed_only_where_the_interval_leaves_out_zero() {
    let down = (-0.2, Some([-0.3, -0.004]));
    let up = (0.1, Some([0.05, 0.15]));
    let unclear = (-0.4, Some([-0.8, 0.0]));
    let untested = (-0.5, None);
    assert_eq!(sentence(&[down]), "It lowers the accuracy of a by 20 points (95% interval −30 to −0.4).");
    assert_eq!(
        sentence(&[unclear]),
        "It has no clear effect on a: accuracy changes by −40 points, and the 95% interval (−80 to 0) includes zero."
    );
    assert_eq!(sentence(&[up, up]), "It raises accuracy for both assistants, by up to 10 points (b).");
    assert_eq!(
        sentence(&[unclear, down, up, untested]),
        "It lowers accuracy for b, by 20 points, and raises it for c, by 10 points; for 1 of 4 assistants the 95% \
         interval includes zero and for 1 of 4 assistants there is no interval."
    );
    assert!(sentence(&[unclear, unclear]).ends_with("every 95% interval includes zero."));
    for effects in [&[untested][..], &[untested, untested]] {
        assert!(sentence(effects).ends_with("may be noise: an interval needs at least 6 scenarios."));
    }
    assert_eq!(sentence(&[]), "");
}

#[test]
fn csv_escapes_formulas_and_does_not_round_numbers() {
    let row = |name| vec![Cell::text(name), Cell::with_interval(Unit::Points, Some(-0.125), None)];
    let mut csv = Vec::new();
    let table = Table::new("t", "", &["The model", "Change"], ["=1+1", " @a", "-b", "+c", "d,\"e\""].map(row));
    table.write_csv(&mut csv).unwrap();
    let rows = ["'=1+1", "' @a", "'-b", "'+c", r#""d,""e""""#].map(|name| format!("{name},-0.125,,\n")).concat();
    assert_eq!(String::from_utf8(csv).unwrap(), format!("the_model,change,change_low,change_high\n{rows}"));
}

#[test]
fn a_name_cannot_become_markdown() {
    assert_eq!(markdown::escape("<b>|![x](http://y)\n# z"), r"\<b\>\|!\[x\](http\://y) \# z");
    assert_eq!(markdown::escape("1. smollm2-1.7b+careful"), r"1\. smollm2-1.7b+careful");
}

#[test]
fn a_name_cannot_become_svg_or_another_filter() {
    let Block::Chart(chart) = chart("c", "<a>&x=\"\u{1}", Some(0.5)) else { unreachable!() };
    let ChartSvg { for_page: page, for_file: file } = chart.svg.unwrap();
    assert!(page.contains(r##"href="#cases?model=%3Ca%3E%26x%3D%22%01&amp;condition=neutral""##), "{page}");
    assert!(file.contains(">&lt;a&gt;&amp;x=&quot; </text>") && !file.contains("<a"), "{file}");
}

#[test]
fn stale_charts_are_deleted_and_the_users_files_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let write = |estimate, has_no_data| {
        let kept = Section::new("a", "A", [chart("kept", "m", Some(0.5)), chart("emptied", "m", estimate)]);
        let gone =
            Section::new("b", "B", [chart("absent", "m", Some(0.5))]).placeholder_if(has_no_data, "Not measured.");
        files::write_charts_and_tables(&[kept, gone], folder.path()).unwrap();
        let entries = std::fs::read_dir(folder.path().join("figures")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(write(Some(0.5), false), ["absent.svg", "emptied.svg", "kept.svg"]);
    std::fs::write(folder.path().join("figures/mine.svg"), "").unwrap();
    assert_eq!(write(None, true), ["kept.svg", "mine.svg"]);
}

#[test]
fn a_name_cannot_become_latex() {
    assert_eq!(latex::escape("[a_b] 5% \\input{x}&\n"), r"{[}a\_b] 5\% \textbackslash{}input\{x\}\& ");
}
