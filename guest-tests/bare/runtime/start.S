/* From a multiboot loader to 64-bit C, and the ways between C, interrupts and ring 3. */
#define KERNEL_CODE 0x08
#define KERNEL_DATA 0x10
#define USER_DATA 0x1b
#define USER_CODE 0x23
#define TASK 0x28
#define SAVED rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11

	.section .multiboot, "a"
	.long 0x1badb002, 0, -0x1badb002

	.text
	.code32
	.globl start
start:	mov $stack_top, %esp
	xor %ecx, %ecx
1:	mov %ecx, %eax		/* the low 4 GiB, in large pages that ring 3 may use too */
	shl $21, %eax
	or $0x87, %eax
	mov %eax, directories(, %ecx, 8)
	inc %ecx
	cmp $2048, %ecx
	jne 1b
	mov $0x20, %eax
	mov %eax, %cr4
	mov $top_table, %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx
	rdmsr
	or $0x100, %eax
	wrmsr
	mov $0x80000011, %eax
	mov %eax, %cr0
	lgdt gdt_pointer
	ljmp $KERNEL_CODE, $2f

	.code64
2:	mov $KERNEL_DATA, %eax
	mov %eax, %ss
	mov %eax, %ds
	mov %eax, %es
	mov $task_state, %eax
	mov %ax, gdt + TASK + 2
	shr $16, %eax
	mov %al, gdt + TASK + 4
	mov $TASK, %eax
	ltr %ax
	mov %ebx, %edi
	call runtime_main

	.globl interrupt_stubs
	.balign 16
interrupt_stubs:
	.set vector, 0
	.rept 64
	.balign 16
	.if !(vector == 8 || (vector >= 10 && vector <= 14) || vector == 17)
	push $0
	.endif
	push $vector
	jmp interrupted
	.set vector, vector + 1
	.endr

interrupted:
	.irp register, SAVED
	push %\register
	.endr
	lea 72(%rsp), %rdi
	call runtime_interrupt
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\register
	.endr
	add $16, %rsp
	iretq

/* Ring 3 ends with a HLT, whose #GP the runtime turns into a return from here. */
	.globl in_user_mode, leave_user_mode, user_mode_end
in_user_mode:
	mov %rsp, kernel_stack
	push $USER_DATA
	push $user_stack_top
	pushf
	push $USER_CODE
	push $1f
	iretq
1:	mov %rdi, %rax
	mov %rsi, %rdi
	call *%rax
user_mode_end:
	hlt
leave_user_mode:
	mov kernel_stack, %rsp
	ret

	.data
	.balign 4096
top_table:
	.quad pointers + 7
	.balign 4096
pointers:
	.quad directories + 7, directories + 0x1007, directories + 0x2007, directories + 0x3007
	.balign 4096
gdt:	.quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cff3000000ffff, 0x00affb000000ffff
	.quad 0x0000890000000067, 0
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.quad gdt
	.balign 128
task_state:
	.long 0
	.quad interrupt_stack_top
	.fill 92
kernel_stack:
	.quad 0

	.bss
	.balign 4096
directories:
	.skip 4 * 4096
	.skip 16384
stack_top:
	.skip 16384
interrupt_stack_top:
	.skip 16384
user_stack_top:

	.section .note.GNU-stack, "", @progbits
