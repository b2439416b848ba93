//! Call sites whose words are too long for their table.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};
use rucx_record::Place;

use crate::job::*;

/// `void LAMMPS_NS::CommBrick::reverse_communication_of_forces<std::vector<double>>(int)`
const SYMBOL: &str = "_ZN9LAMMPS_NS9CommBrick31reverse_communication_of_forcesISt6vectorIdEEEvi";

/// The rows of the table of call sites, for a rank that calls from each place, longest first.
fn rows(places: Vec<Place>) -> Vec<String> {
    let (mut job, count) = (healthy(1, 1), places.len());
    for (index, place) in places.into_iter().enumerate() {
        job[0].calls(
            "MPI_Sendrecv",
            0,
            Some("MPI_COMM_WORLD"),
            0.5 / (index + 1) as f64,
        );
        job[0].call_sites[index].0.site.place = Some(place);
    }
    let text = Report::of(job).printed(&["."]);
    assert!(
        text.lines().all(|line| line.chars().count() <= 110),
        "{text}"
    );
    let lines = text.split_once("Call sites").unwrap().1.lines().skip(1);
    let places = lines
        .take(count)
        .map(|line| line.split_once("MPI_").unwrap().0.trim());
    places.map(String::from).collect()
}

#[test]
fn a_function_keeps_its_name_and_loses_its_types_and_address() {
    let directory = tempfile::tempdir().unwrap();
    let source = format!("int f(void) __asm__(\"{SYMBOL}\"); int f(void) {{ return 0; }}");
    fs::write(directory.path().join("comm.c"), source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "comm.c", "-o", "liblammps.so.0"]);
    assert!(compiler.current_dir(&directory).status().unwrap().success());
    let file = directory.path().join("liblammps.so.0");
    let bytes = fs::read(&file).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let start = library.symbol_by_name(SYMBOL).unwrap().address();
    let at = |address| Place::Code {
        file: file.to_str().unwrap().into(),
        address,
        modified: None,
    };
    let name = "LAMMPS_NS::CommBrick::reverse_communication_of_forces";
    assert_eq!(rows(vec![at(start)]), [name]);
    for (row, address) in rows(vec![at(start), at(start + 1)]).iter().zip(start..) {
        assert!(row.ends_with(&format!("_of_forces +{address:#x}")), "{row}");
    }
}

#[test]
fn a_long_site_loses_its_middle_and_still_differs_from_its_like() {
    let script = |middle, line| Place::Script {
        file: format!("{0}{middle}{0}.py", "x".repeat(80)),
        line,
    };
    let rows = rows(vec![script('a', 1), script('a', 2), script('b', 2)]);
    for (row, end) in rows.iter().zip([".py:1", ".py:2 #2", ".py:2 #3"]) {
        assert!(row.contains("x...x") && row.ends_with(end), "{row}");
    }
}
