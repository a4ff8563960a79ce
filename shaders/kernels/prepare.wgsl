// One workgroup for a family of tensors that share a rule: counts each tensor's step and works out
// its options. The first family's workgroup also decides the step.

fn prepare_member(index: u32) {
    let member = members[index];
    var counter = counters[index];
    var o = options_of(groups[member.group & ~RESTS], counter);
    o.lr *= request.lr_factor;
    if control.applies != 0u && (member.group & RESTS) == 0u {
        counter.step = one_more(counter.step);
        prepare(&o, TensorStep(f32(counter.step), member.rows, member.columns));
        counters[index] = Counter(counter.step, scalars_of(o));
    }
    records[index] = pack_record(Record(hash(member.noise_key + hash(counter.step)), o));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) thread: u32) {
    if DECIDES {
        decide(thread);
        storageBarrier();
    }
    for (var index = thread; index < arrayLength(&members); index += WORKGROUP_SIZE) {
        prepare_member(index);
    }
}
