fn main() {
    torch_link_guard::link();
}
