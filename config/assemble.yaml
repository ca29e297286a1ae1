# Every setting, with its default. Copy this file, and pass it as params_file:=FILE.
/**:
  ros__parameters:
    # How to find the poses; auto decides from the input and says what it chose.
    # One of auto, pose_diffusion, zero_shot, matching, reference.
    method: "auto"
    # What is being built, such as chair or table, where you know.
    category: ""
    # A file of the finished object: a CAD assembly, or one mesh or cloud.
    reference: ""
    # With observed, the parts are already roughly in place and are corrected where they stand.
    # One of scratch, observed.
    start: "scratch"
    # False skips the separation of overlapping parts.
    collision_free: true
    # Parts below this confidence count as not placed.
    min_confidence: 0.0
    # With CAD, confidence is the chance that no point of a part is further off than this; 0 means 1.5 mm or 1% of the part's diagonal, whichever is more.
    tolerance: 0.0
    # The same input, settings and device give the same plan.
    seed: 0
    # Where networks run: cpu, cuda, cuda:N, or auto for cuda where there is one.
    device: "auto"
    # A model that you trained for the chosen method; empty means the shipped one.
    weights: ""
    # pose_diffusion: finish by geometry; snap and join furniture, and fit pieces.
    refine: true
    # zero_shot: the first round's noise, in RMS radii; it falls.
    noise_level: 0.06
    # zero_shot: false runs the paper's loop alone, from the observed poses.
    warm_start: true
    # zero_shot: how often the assembly is noised, denoised and fitted.
    rounds: 6
    # zero_shot: the strength of the push-away and pull-in; 0 is off.
    push: 0.0
    # The label of a clamped part, which then stays where it is; 0 means none.
    anchor: 0
    # The least length of a path; 0 means a tenth of the assembly's diagonal.
    approach_distance: 0.0
    # The gap to leave between parts, wherever a joint has room for it.
    clearance: 0.0
    # CAD names that are to go in first, in this order.
    order: []
    # The widest opening of the parallel gripper; 0 means that no grasps are wanted.
    gripper_opening: 0.08
    # A finger's length, width, and thickness in the closing direction.
    finger_size: [0.046, 0.021, 0.014]
    # The same for the gripper's body behind the fingers, with the wrist.
    hand_size: [0.12, 0.064, 0.21]
    # How far from reach_frame the site and the paths may be; 0 is any.
    reach: 0.0
    # The TF frame of the arm's base; empty means the frame of the outputs.
    reach_frame: ""
    # The frame of every output; empty means the root of the cloud's TF tree.
    fixed_frame: ""
    # A TF frame on whose xy-plane, at whose origin, the assembly is built.
    site_frame: ""
    # The cloud's field that tells the parts apart.
    label_field: "label"
    # Background labels, beside negative ones and the largest value of the field's type.
    ignore_labels: [0]
    # True plans only when the assemble service is called.
    on_request: false
