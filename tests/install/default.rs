//! `rucx default`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::user::{SITE_FILE, USER_FILE, User};

/// The end of Debian's file, which has no last line end.
const DEBIANS: &str = "btl = ^uct,openib,ofi\npml = ^ucx\nosc = ^ucx,pt2pt";

#[test]
fn plain_jobs_use_rucx_until_it_is_undone() {
    let user = User::new().with(SITE_FILE, DEBIANS);
    assert!(user.runs("rucx default").contains("is now your default"));
    assert!(user.job_uses_rucx("mpirun", "mpi"));
    assert!(user.job_uses_rucx("oshrun", "shmem"));
    assert!(!user.job_uses_rucx("mpirun --mca pml ob1", "mpi"));
    user.runs("rucx default --undo");
    assert!(!user.path(USER_FILE).exists());
    assert!(!user.job_uses_rucx("mpirun", "mpi"));
}

#[test]
fn a_sites_file_keeps_its_bytes_its_link_and_its_owner() {
    let user = User::new().with("kept", DEBIANS);
    symlink("../kept", user.path(SITE_FILE)).unwrap();
    fs::set_permissions(user.path("kept"), Permissions::from_mode(0o664)).unwrap();
    // Only root can give the file away. For others the test is of their own.
    let _ = chown(user.path("kept"), Some(12), Some(34));
    let identity = || {
        let file = fs::metadata(user.path("kept")).unwrap();
        (file.uid(), file.gid(), file.mode())
    };
    let before = identity();

    user.runs("rucx default --site");
    let once = user.read("kept");
    assert!(once.starts_with(&format!("{DEBIANS}\n#")), "{once}");
    assert!(user.job_uses_rucx("mpirun", "mpi"));
    assert!(user.runs("rucx default --site").contains("already"));
    assert_eq!(user.read("kept"), once);

    assert!(user.runs("rucx default --site --undo").contains("Removed"));
    assert!(user.runs("rucx default --site --undo").contains("no lines"));
    assert_eq!((user.read("kept"), identity()), (DEBIANS.into(), before));
    assert!(user.path(SITE_FILE).is_symlink());
    assert_eq!(fs::read_dir(user.path("etc")).unwrap().count(), 1);
}

#[test]
fn choices_of_other_components_give_way() {
    let own = "# mine\r\nspml = ucx\r\n";
    let user = User::new()
        .with(SITE_FILE, "pml = ob1\n")
        .with(USER_FILE, own);
    user.runs("rucx default");
    assert!(user.job_uses_rucx("mpirun", "mpi"));
    assert!(user.job_uses_rucx("oshrun", "shmem"));
    user.runs("rucx default --undo");
    assert_eq!(user.read(USER_FILE), own);
}

#[test]
fn a_variable_that_overrides_the_default_is_named() {
    let user = User::new();
    let said = user.runs("OMPI_MCA_pml=ob1 OMPI_MCA_spml=ucx rucx default");
    for note in ["Note: OMPI_MCA_pml=ob1 ", "Note: OMPI_MCA_spml=ucx "] {
        assert!(said.contains(note), "{said}");
    }
    let said = user.runs("OMPI_MCA_pml=^ucx OMPI_MCA_spml=rucx rucx default");
    assert!(!said.contains("Note"), "{said}");
}

#[test]
fn a_search_path_keeps_its_directories() {
    for file in [SITE_FILE, USER_FILE] {
        let user = User::new().with(file, "mca_base_component_path = SYSTEM_DEFAULT:/tmp\n");
        let path = user.runs("rucx default; ompi_info --param mca base --level 9 --parsable | grep :mca_base_component_path:value");
        assert!(
            path.contains("/lib/rucx/openmpi-") && path.contains(":/tmp:"),
            "{path}"
        );
    }
}

#[test]
fn a_setting_that_the_site_enforces_is_named() {
    let user = User::new().with("etc/openmpi-mca-params-override.conf", "pml = ob1\n");
    user.fails("rucx default", &["pml would still be \"ob1\"", "override"]);
    assert!(!user.path(USER_FILE).exists());
}

#[test]
fn a_file_that_cannot_be_changed_safely_is_left_alone() {
    let half = "a = 1\n# End of `rucx default`.\n";
    for (text, cause) in [("p\0m\0l\0", "UTF-16"), (half, "mca-params.conf:2:")] {
        let user = User::new().with(USER_FILE, text);
        user.fails("rucx default --undo", &[cause]);
        assert_eq!(user.read(USER_FILE), text);
    }
    let user = User::new().with(USER_FILE, DEBIANS);
    user.fails(
        &format!("ln {USER_FILE} other; rucx default"),
        &["hard links"],
    );
    assert_eq!(user.read(USER_FILE), DEBIANS);
}
