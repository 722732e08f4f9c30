// Panics that are caught, in this thread and in another, and then a stack overflow that Rust's handler reports.
use std::{env, panic, ptr, thread};

struct Witness;

impl Drop for Witness {
    fn drop(&mut self) {
        println!("dropped");
    }
}

fn fail() {
    let _witness = Witness;
    panic!("as planned");
}

fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { descend(depth + 1) + unsafe { ptr::read_volatile(&depth) } }
}

fn main() {
    println!("{}", panic::catch_unwind(fail).is_err());
    println!("{}", thread::spawn(fail).join().is_err());
    if env::args().len() > 1 {
        println!("{}", descend(0));
    }
}
