fn sum() -> u32 {
    std::thread::spawn(|| (1..=10).sum()).join().unwrap()
}

fn main() {
    std::fs::write("sum", sum().to_string()).unwrap();
    println!("{} {}", env!("WORD"), std::fs::read_to_string("sum").unwrap());
}

#[test]
fn adds_up() {
    assert_eq!(sum(), 55);
}
