//! The findings as JUnit XML, for a CI server, and as a page, for people.

use origami_record::html::{Chart, Ink, Page, Tone};
use origami_robot::Description;

use super::finding::{Plot, Row};
use super::{Finding, Verdict};

/// A longer table starts folded, unless something in it failed.
const SHORT_TABLE: usize = 30;

/// One test case for each scenario, with its table as output.
pub fn junit(robot: &Description, findings: &[Finding]) -> String {
    let count = |is: fn(&Verdict) -> bool| findings.iter().filter(|it| is(&it.verdict)).count();
    let failures = count(|verdict| matches!(verdict, Verdict::Failed(_)));
    let skipped = count(|verdict| matches!(verdict, Verdict::Skipped(_)));
    let (name, tests) = (escape(&robot.name), findings.len());
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
         <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" \
         skipped=\"{skipped}\">\n"
    );
    for Finding { scenario, verdict, seconds, table } in findings {
        let result = match verdict {
            Verdict::Passed => String::new(),
            Verdict::Failed(reason) => format!("<failure message=\"{}\"/>", escape(reason)),
            Verdict::Skipped(reason) => format!("<skipped message=\"{}\"/>", escape(reason)),
        };
        let rows = table.rows.iter().map(|row| cells(row).join("\t"));
        let lines: Vec<_> = [table.columns.join("\t")].into_iter().chain(rows).collect();
        xml += &format!(
            "<testcase classname=\"rig\" name=\"{}\" time=\"{seconds:.3}\">{result}\
             <system-out>{}</system-out></testcase>\n",
            scenario.name(),
            escape(&lines.join("\n")),
        );
    }
    xml + "</testsuite>\n</testsuites>\n"
}

/// The verdicts, and then each scenario's charts and table.
pub fn html(robot: &Description, findings: &[Finding]) -> Page {
    let kind = if robot.hardware { "on hardware" } else { "on the emulator, not on hardware" };
    let mut page = Page::new(&format!("Rig: {}", robot.name), kind);
    page.table(
        &["scenario", "verdict", "seconds", "reason"],
        findings.iter().map(|Finding { scenario, verdict, seconds, .. }| {
            let (tone, word, reason) = match verdict {
                Verdict::Passed => (Tone::Good, "passed", ""),
                Verdict::Failed(reason) => (Tone::Bad, "failed", reason.as_str()),
                Verdict::Skipped(reason) => (Tone::Plain, "skipped", reason.as_str()),
            };
            (
                tone,
                [scenario.name(), word, &format!("{seconds:.1}"), reason].map(String::from).into(),
            )
        }),
    );
    for Finding { scenario, verdict, table, .. } in
        findings.iter().filter(|it| !it.table.rows.is_empty())
    {
        page.heading(scenario.name(), scenario.action());
        page.charts(table.plots.iter().map(|Plot { joint, command, measured }| {
            let chart = Chart::new(joint, "rad").line("command", Ink::Blue, command);
            chart.line("measured", Ink::Orange, measured).at_least(0.02)
        }));
        let is_open = *verdict != Verdict::Passed || table.rows.len() <= SHORT_TABLE;
        page.fold("measurements", is_open, |page| {
            let tone = |row: &Row| if row.problem.is_some() { Tone::Bad } else { Tone::Plain };
            // A long table scrolls, so what failed goes first.
            let mut rows: Vec<_> = table.rows.iter().collect();
            rows.sort_by_key(|row| row.problem.is_none());
            let rows = rows.into_iter().map(|row| (tone(row), cells(row)));
            page.table(&[table.columns, &["problem"]].concat(), rows);
        });
    }
    page
}

fn cells(row: &Row) -> Vec<String> {
    row.cells.iter().cloned().chain([row.problem.clone().unwrap_or_default()]).collect()
}

/// XML cannot hold most control characters at all, even as references.
fn escape(text: &str) -> String {
    let escape = |character| match character {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(character)),
        '\t' | '\n' => character.into(),
        '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}
