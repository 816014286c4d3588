//! Model files that are written by hand.

/// An uncompressed zip archive. PyTorch may write 0 as every checksum; any other value is wrong here.
pub fn zip(entries: &[(&str, &[u8])], checksum: u32) -> Vec<u8> {
    let (short, long) = (
        |n: usize| (n as u16).to_le_bytes(),
        |n: usize| (n as u32).to_le_bytes(),
    );
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, data) in entries {
        let (name, size) = (format!("model/{name}"), long(data.len()));
        let fields = [
            &[20, 0, 0, 0, 0, 0, 0, 0, 33, 0][..],
            &checksum.to_le_bytes(),
            &size,
            &size,
            &short(name.len()),
            &[0; 2],
        ]
        .concat();
        directory.extend(
            [
                &b"PK\x01\x02\x14\0"[..],
                &fields,
                &[0; 10],
                &long(body.len()),
                name.as_bytes(),
            ]
            .concat(),
        );
        body.extend([&b"PK\x03\x04"[..], &fields, name.as_bytes(), data].concat());
    }
    let count = short(entries.len());
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &long(directory.len()),
        &long(body.len()),
        &[0; 2],
    ]
    .concat();
    [body, directory, end].concat()
}

/// A module of the class `Net`, whose body is `code`. Its lines are indented here.
pub fn torchscript(format: &str, is_training: bool, code: &str) -> Vec<u8> {
    let flag = if is_training { 0x88 } else { 0x89 };
    let pickle = [
        &b"\x80\x02c__torch__\nNet\n)\x81}(X\x08\0\0\0training"[..],
        &[flag],
        b"ub.",
    ]
    .concat();
    let class = format!("class Net(Module):\n  {}\n", code.replace('\n', "\n  "));
    let entries: [(&str, &[u8]); 4] = [
        ("data.pkl", &pickle),
        ("code/__torch__.py", class.as_bytes()),
        ("constants.pkl", b"\x80\x02)."),
        ("version", format.as_bytes()),
    ];
    zip(&entries, 0)
}

/// One in evaluation mode, whose `forward` returns an expression of `x`.
pub fn returning(expression: &str) -> Vec<u8> {
    torchscript("3", false, &forward(expression))
}

pub fn forward(expression: &str) -> String {
    format!("def forward(self: __torch__.Net, x: Tensor) -> Tensor:\n  return {expression}")
}
