//! The manual page, made from the command's definition and the table of parameters.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use rucx_params::PARAMS;

const PARAMETERS: &str = "\
Each is the MCA variable pml_rucx_NAME, with the synonym spml_rucx_NAME: on mpirun's command line, in
the environment or in a parameter file. Where that is unset, RUCX_NAME in the environment applies, and
then UCX's variable, if there is one.";

/// One page, with a section for each subcommand.
pub fn page(mut command: Command) -> io::Result<Vec<u8>> {
    command.build();
    let mut page = Vec::new();
    let man = Man::new(command.clone())
        .title("RUCX")
        .manual("User Commands");
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for subcommand in command.get_subcommands() {
        describe(subcommand, &mut page)?;
    }

    let mut roff = Roff::new();
    roff.control("SH", ["PARAMETERS"]).text([roman(PARAMETERS)]);
    for param in PARAMS {
        let also = param.ucx_variable().map(|name| format!("; also {name}"));
        let details = format!(" (default {}{})", param.default, also.unwrap_or_default());
        roff.control("TP", [])
            .text([bold(param.name), roman(details)])
            .text([roman(param.description())]);
    }
    roff.control("SH", ["SEE ALSO"])
        .text([roman("mpirun(1), oshrun(1), ompi_info(1)")]);
    roff.to_writer(&mut page)?;
    Ok(page)
}

fn describe(subcommand: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let heading = format!("RUCX {}", subcommand.get_name().to_uppercase());
    Roff::new()
        .control("SH", [heading.as_str()])
        .to_writer(page)?;

    let man = Man::new(subcommand.clone());
    let mut sections = Vec::new();
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    // These would be a page's own sections, and here they are the paragraphs of one.
    for line in String::from_utf8_lossy(&sections).lines() {
        let line = if line.starts_with(".SH") { ".PP" } else { line };
        page.extend([line.as_bytes(), b"\n"].concat());
    }

    let mut roff = Roff::new();
    let notes = subcommand.get_after_help().map(ToString::to_string);
    for paragraph in notes.unwrap_or_default().split_terminator("\n\n") {
        roff.control("PP", []);
        // Indented lines are examples, which must not be filled.
        if paragraph.lines().any(|line| line.starts_with(' ')) {
            roff.control("nf", [])
                .text([roman(paragraph)])
                .control("fi", []);
        } else {
            roff.text([roman(paragraph)]);
        }
    }
    roff.to_writer(page)
}
