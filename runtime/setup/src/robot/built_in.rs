use origami_emulator::{CONTROL_PORT, EMERGENCY_STOP_KEY, Layout, SERIALS, Settings, TARE_PORTS};

/// The first line of a description that the emulator wrote, and may write again.
pub const EMULATED: &str = "# Written by `origami rig emulate`, which will overwrite it.";

/// A description to start from. It is refused until its addresses have been filled in.
pub fn built_in_robot(layout: Layout) -> String {
    devices(layout).to_owned() + include_str!("../../robots/options.toml")
}

/// The description of a running emulator, whose load cell is at `load_cell_port`.
pub fn emulated_robot(settings: &Settings, load_cell_port: Option<&str>) -> String {
    let Settings { layout, address, host, load_cell, .. } = *settings;
    let filled = [
        ("<robot address>", address.to_string()),
        ("<this machine's address>", host.to_string()),
        ("# emergency_stop = \"<key>\"", format!("emergency_stop = {EMERGENCY_STOP_KEY:?}")),
        ("<left serial>", SERIALS[0].into()),
        ("\"<right serial>\"", format!("{:?}\ntare_port = {}", SERIALS[1], TARE_PORTS[1])),
    ];
    let lines = devices(layout).lines().skip_while(|line| line.starts_with('#'));
    let blank = lines.map(|line| line.to_owned() + "\n").collect();
    let devices = filled.iter().fold(blank, |text: String, (gap, value)| text.replace(gap, value));
    let mut text = format!("{}\nemulator = \"{address}:{CONTROL_PORT}\"\n{devices}", EMULATED);
    if let Some((maker, port)) = load_cell.zip(load_cell_port) {
        let maker = format!("{maker:?}").to_lowercase();
        text += &format!("\n[load_cell]\nmaker = {maker:?}\nport = {port:?}\n");
    }
    text
}

fn devices(layout: Layout) -> &'static str {
    match layout {
        Layout::North => include_str!("../../robots/north.toml"),
        Layout::NorthHands => include_str!("../../robots/north-hands.toml"),
        Layout::Hand => include_str!("../../robots/hand.toml"),
    }
}
