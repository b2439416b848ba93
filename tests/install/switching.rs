//! Settings that were made for one Open MPI, in another. `make test-sites` does this with two real ones.

use crate::user::{USER_FILE, User, job};

/// Makes `$HOME/prefix` an installation whose only build is for Open MPI 9.9, and puts that on the path.
const OTHER_SERIES: &str = r#"
    other=$HOME/prefix/lib/rucx/openmpi-9.9
    mkdir -p "$other"
    cp -P "$COMPONENTS"/mca_*.so "$other"
    cp "$COMPONENTS/../librucx_loader.so" "$other/.."
    echo 'No Open MPI here can load this.' >"$other/librucx.so"
"#;

fn with_default_for_another_series() -> User {
    let user = User::new();
    user.runs(&format!(
        r#"{OTHER_SERIES} rucx default; sed -i "/component_path/s|=.*|= SYSTEM_DEFAULT:$other|" {USER_FILE}"#
    ));
    user
}

#[test]
fn without_a_build_jobs_run_silently_on_other_components() {
    let user = with_default_for_another_series();
    assert!(!user.job_uses_rucx("mpirun", "mpi"));
}

#[test]
fn without_a_build_a_job_that_names_rucx_is_told_why() {
    let user = with_default_for_another_series();
    let pieces = [
        "built for Open MPI 9.9, but loaded by Open MPI v",
        "build and install",
    ];
    user.fails(&job("mpirun --mca pml rucx", "mpi"), &pieces);
}

#[test]
fn another_series_directory_leads_to_the_matching_build() {
    let user = with_default_for_another_series();
    user.runs(r#"ln -s "$COMPONENTS" prefix/lib/rucx"#);
    assert!(user.job_uses_rucx("mpirun", "mpi"));
}

#[test]
fn rucx_run_uses_its_own_installation() {
    let user = with_default_for_another_series();
    let stale =
        "OMPI_MCA_opal_mca_base_component_path=SYSTEM_DEFAULT:$HOME/prefix/lib/rucx/openmpi-9.9";
    assert!(user.job_uses_rucx(&format!("{stale} rucx run"), "mpi"));
}

#[test]
fn a_build_that_cannot_be_loaded_is_silent_until_the_doctor_asks() {
    let user = with_default_for_another_series();
    user.runs(
        r#"own=prefix/lib/rucx/${COMPONENTS##*/}; cp -rP prefix/lib/rucx/openmpi-9.9 $own
        touch $own/rucx-probe $own/librucx_preload.so; mkdir prefix/bin; cp "$(command -v rucx)" prefix/bin"#,
    );
    assert!(!user.job_uses_rucx("mpirun", "mpi"));
    user.fails(
        "prefix/bin/rucx doctor >&2",
        &["cannot load the components", "librucx.so: "],
    );
}
