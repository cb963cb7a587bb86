use std::fs;
use std::path::Path;

/// The setting that trades this machine's speed for power, if it has one: a Jetson's `nvpmodel`
/// mode, or else the firmware's profile, or else the processor's governor.
pub fn power_mode() -> Option<String> {
    power_mode_under(Path::new("/"))
}

fn power_mode_under(root: &Path) -> Option<String> {
    let read = |path| fs::read_to_string(root.join(path)).ok();
    let jetson = || {
        let status = read("var/lib/nvpmodel/status")?;
        let id = status.split_whitespace().find_map(|word| word.strip_prefix("pmode:"))?;
        let id: u32 = id.parse().ok()?;
        let name = read("etc/nvpmodel.conf").and_then(|modes| jetson_mode_name(&modes, id));
        Some(format!("nvpmodel {}", name.unwrap_or(id.to_string())))
    };
    let setting = |kind, path| Some(format!("{kind} {}", read(path)?.trim()));
    jetson()
        .or_else(|| setting("profile", "sys/firmware/acpi/platform_profile"))
        .or_else(|| setting("governor", "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"))
}

/// Modes are declared as `< POWER_MODEL ID=0 NAME=MAXN >`.
fn jetson_mode_name(modes: &str, id: u32) -> Option<String> {
    modes.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["<", "POWER_MODEL", declared, name, ..] if declared == format!("ID={id}") => {
            name.strip_prefix("NAME=").map(String::from)
        }
        _ => None,
    })
}

#[test]
fn the_most_specific_setting_is_reported() {
    let root = tempfile::tempdir().unwrap();
    let after = |path: &str, text| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        power_mode_under(root.path()).unwrap()
    };
    assert_eq!(power_mode_under(root.path()), None);
    let governor = "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor";
    assert_eq!(after(governor, "schedutil\n"), "governor schedutil");
    assert_eq!(after("var/lib/nvpmodel/status", "pmode:0002 fmode:quiet"), "nvpmodel 2");
    let modes = "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=2 NAME=MODE_30W >\n";
    assert_eq!(after("etc/nvpmodel.conf", modes), "nvpmodel MODE_30W");
}
