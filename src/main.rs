fn main() -> std::process::ExitCode {
    topnd::main()
}
