fn main() -> std::process::ExitCode {
    hearsay::main()
}
