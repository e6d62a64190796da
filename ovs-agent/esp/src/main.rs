use std::env;
use std::path::Path;
use std::process::ExitCode;

use hipwan_esp::Failure;

const USAGE: &str = "usage: hipwan-esp RUN_DIR

ESP in user space for a hipwan switch. hipwan-agent starts it and drives it through sockets in RUN_DIR.";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    match arguments.as_slice() {
        [flag] if flag == "--help" => println!("{USAGE}"),
        [flag] if flag == "--version" => println!("hipwan-esp {}", env!("CARGO_PKG_VERSION")),
        [run_dir] if !run_dir.as_encoded_bytes().starts_with(b"-") => {
            let Err(failure) = hipwan_esp::run(Path::new(run_dir));
            eprintln!("{failure}");
            return ExitCode::from(match failure {
                Failure::System { .. } => 1,
                Failure::AlreadyRunning => 3,
            });
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
