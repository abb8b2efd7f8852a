//! Machines, switches and NAT routers, each a network namespace that touches no outside network.

use std::cell::Cell;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Background, Ran, Site, eventually};

/// The namespace has no name, so it ends with its processes, and they end with the test's.
pub struct Machine<'a> {
    site: &'a Site,
    holder: Background,
    ports: Cell<u8>,
}

impl<'a> Machine<'a> {
    fn new(site: &'a Site) -> Self {
        let holder =
            Background(Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn().unwrap());
        let name = format!("/proc/{}/comm", holder.0.id());
        eventually("the namespace was made", || fs::read_to_string(&name).unwrap() == "cat\n");
        let machine = Self { site, holder, ports: Cell::new(0) };
        machine.sh("ip link set lo up");
        machine
    }

    /// A network of its own, to which machines can be added.
    pub fn switch(site: &'a Site) -> Self {
        let switch = Self::new(site);
        switch.sh("ip link add lan type bridge mcast_snooping 0; ip link set lan up");
        switch
    }

    /// A machine on this one's network, at this address of a /24.
    pub fn add(&self, address: &str) -> Self {
        let (machine, port) = (Self::new(self.site), self.ports.replace(self.ports.get() + 1));
        let far = machine.holder.0.id();
        self.sh(&format!(
            "ip link add port{port} type veth peer name wan netns {far}; ip link set port{port} master lan up"
        ));
        machine.sh(&format!("ip address add {address}/24 dev wan; ip link set wan up"));
        machine
    }

    /// A router that lets nothing in unasked, and a machine behind it. `rule` is how it translates.
    pub fn add_behind_nat(&self, outside: &str, inside: &str, rule: &str) -> [Self; 2] {
        let router = self.add(outside);
        router.sh(&format!(
            "ip link add lan type bridge; ip address add 192.168.1.1/24 dev lan; ip link set lan up
            echo 1 >/proc/sys/net/ipv4/ip_forward
            nft 'add table ip home
                add chain ip home out {{ type nat hook postrouting priority 100; }}
                add rule ip home out oifname wan {rule}
                add chain ip home in {{ type filter hook input priority 0; policy drop; }}'"
        ));
        let machine = router.add(inside);
        machine.sh("ip route add default via 192.168.1.1");
        [router, machine]
    }

    pub fn move_to(&self, address: &str) {
        self.sh(&format!("ip -4 address flush dev wan; ip address add {address}/24 dev wan"));
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::from(self.enter().args(["sh", "-ec", script]).output().unwrap()).success()
    }

    fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.holder.0.id()));
        command
    }

    fn axml(&self, arguments: &[&str]) -> Command {
        let (plain, mut command) = (self.site.command(arguments), self.enter());
        command.arg(plain.get_program()).args(arguments).current_dir(self.site.path()).stdin(Stdio::null());
        for (name, value) in plain.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.axml(arguments).output().unwrap().into()
    }

    /// Starts a peer in the folder `name`, with further options of `serve`.
    pub fn serve(&self, name: &str, options: &[&str]) -> Resident<'_> {
        let dir = self.site.path().join(name);
        let _ = fs::remove_file(dir.join("api.json"));
        let mut command =
            self.axml(&["serve", "--until-stdin-closes", "--log", "debug", "--dir", name, "--name", name]);
        let file = |extension| File::create(dir.with_extension(extension)).unwrap();
        let process =
            command.args(options).stdin(Stdio::piped()).stdout(file("out")).stderr(file("log")).spawn();
        let mut peer = Resident { machine: self, name: name.into(), process: Background(process.unwrap()) };
        eventually("the peer was ready", || {
            assert_eq!(peer.process.0.try_wait().unwrap(), None);
            dir.join("api.json").exists()
        });
        peer
    }
}

/// A peer on a machine. It is killed when dropped.
pub struct Resident<'a> {
    machine: &'a Machine<'a>,
    name: String,
    process: Background,
}

impl Resident<'_> {
    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.machine.cli(&[&["--dir", &self.name], arguments].concat())
    }

    pub fn invite(&self) -> String {
        self.cli(&["invite"]).success().trim().to_owned()
    }

    /// What it has written to `out` or to `log`.
    pub fn printed(&self, extension: &str) -> String {
        fs::read_to_string(self.machine.site.path().join(&self.name).with_extension(extension)).unwrap()
    }

    pub fn put(&self, name: &str, xml: &str) {
        let file = self.machine.site.write(&format!("{}-files/{name}.xml", self.name), xml);
        self.cli(&["put", file.to_str().unwrap(), "--as", name]).success();
    }

    /// How this peer sees a member: `away`, `connected`, or the name of the relay.
    pub fn way_to(&self, name: &str) -> String {
        let member = self.member(name);
        member["relay"].as_str().or(member["state"].as_str()).unwrap_or("unknown").to_owned()
    }

    pub fn member(&self, name: &str) -> Value {
        let members: Vec<Value> = serde_json::from_str(&self.cli(&["members", "--json"]).success()).unwrap();
        members.into_iter().find(|member| member["name"] == name).unwrap_or_default()
    }
}

impl Drop for Resident<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.printed("log");
            let lines: Vec<_> =
                log.lines().filter(|line| !line.contains("DEBUG request")).take(100).collect();
            eprintln!("log of {}:\n{}", self.name, lines.join("\n"));
        }
    }
}
