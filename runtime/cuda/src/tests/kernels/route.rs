use crate::device::Format::F32;
use crate::kernels::Router;
use crate::tests::numbers::multiply;
use crate::tests::rig::Rig;

#[test]
fn the_two_likeliest_experts_share_a_row_and_ties_go_to_the_lower_index() {
    let mut rig = Rig::new();
    let (rows, pitch, experts) = (6, 64, 11);
    let mut input = rig.draw(rows * pitch, 1.0, F32);
    input[..pitch].fill(0.0);
    let (input, weight) = (rig.put(input, F32), rig.random(experts * pitch, 0.5, F32));
    let [shares, output] = [(); 2].map(|()| rig.output(rows * experts, F32));
    let router = Router {
        weight: weight.address,
        experts,
        pitch,
        shares: shares.address,
        output: output.address,
        output_pitch: experts,
    };
    rig.run(&[router.step(input.address, rows)]);

    let mut expected = Vec::new();
    for logits in multiply(&input.values, &weight.values, pitch).chunks(experts) {
        let mut order: Vec<_> = (0..experts).collect();
        order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
        let odds =
            |expert: usize| if order[..2].contains(&expert) { logits[expert].exp() } else { 0.0 };
        expected
            .extend((0..experts).map(|expert| odds(expert) / (odds(order[0]) + odds(order[1]))));
    }
    assert_eq!(expected[..3], [0.5, 0.5, 0.0]);
    rig.expect(shares, &expected, 1e-5, "the shares");
    rig.expect(output, &expected, 1e-5, "their copy");
}
