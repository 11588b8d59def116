fn main() -> std::process::ExitCode {
    gpulse::cli::main()
}
