AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::LanguageExtensions
Description: >-
  The queue, hooks, event rules and IAM that lastcall needs for one cluster. The stack's name, of at most 50 characters,
  names the queue and starts every other name.

Parameters:
  ClusterName:
    Type: String
    Description: The controller's --cluster-name. It may change groups that have the tag kubernetes.io/cluster/<name>.
    AllowedPattern: '^[\w.-]{1,100}$'
    ConstraintDescription: must be as in the tag kubernetes.io/cluster/NAME, the name alone and not an ARN
  GroupNames:
    Type: CommaDelimitedList
    Description: Auto Scaling groups to enroll without the tag lastcall/enroll, or none.
    Default: none
    AllowedPattern: '^[^:]{1,255}$'
    ConstraintDescription: must be the names of groups and not their ARNs, or the word none
  LaunchHook:
    Type: String
    Description: Also hold each new instance of those groups until its Node is Ready.
    Default: "false"
    AllowedValues: ["true", "false"]
  GroupsRetain:
    Type: String
    Description: Their drain hooks default to ABANDON, so groups with instance retention keep every unfinished node, not only those with local data.
    Default: "false"
    AllowedValues: ["true", "false"]
  DrainHookTimeoutSeconds:
    Type: Number
    Description: How long an instance waits without a heartbeat. With heartbeats, AWS allows 100 times this, up to 48 hours.
    Default: 1800
    MinValue: 30
    MaxValue: 7200
  GroupTag:
    Type: String
    Description: The controller's --group-tag. Groups that have it may be changed too.
    Default: ""
    AllowedPattern: '^([\w.:/+@ -]{1,128}(=[\w.:/+@ -]{0,256})?)?$'
    ConstraintDescription: must be KEY or KEY=VALUE, with no wildcard
  CreatePodIdentityAssociation:
    Type: String
    Description: Give the role to the service account through EKS Pod Identity. ClusterName must name an EKS cluster.
    Default: "false"
    AllowedValues: ["true", "false"]
  OidcProviderArn:
    Type: String
    Description: For IRSA, the IAM OIDC provider of the cluster.
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::\d{12}:oidc-provider/[\w./-]+)?$'
    ConstraintDescription: must be an ARN and not the issuer's URL; aws iam list-open-id-connect-providers prints it
  Namespace:
    Type: String
    Description: The namespace of the controller's service account.
    Default: lastcall
    AllowedPattern: '^[a-z0-9][a-z0-9-]{0,62}$'
    ConstraintDescription: must be lower-case letters, digits and hyphens
  ServiceAccount:
    Type: String
    Description: The name of the controller's service account.
    Default: lastcall
    AllowedPattern: '^[a-z0-9][a-z0-9.-]{0,252}$'
    ConstraintDescription: must be the name alone, in lower-case letters, digits, dots and hyphens
  LoadBalancerArns:
    Type: CommaDelimitedList
    Description: Target groups and Classic balancers whose targets may be changed; wildcards work. Empty is all in the region.
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:elasticloadbalancing:[\w:/*-]+)?$'
    ConstraintDescription: must be elasticloadbalancing ARNs
  NodeRoleArns:
    Type: CommaDelimitedList
    Description: The IAM roles of the nodes; wildcards work. With any, the operator policy allows lastcall refresh --version and --rollback.
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/*-]+)?$'
    ConstraintDescription: must be the ARNs of IAM roles and not of instance profiles
  ImageParameterArns:
    Type: CommaDelimitedList
    Description: Your own Systems Manager parameters that launch templates take an AMI from; wildcards work. AWS's public ones are always allowed.
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:ssm:[a-z0-9*-]+:\d{12}:parameter/[\w./*-]+)?$'
    ConstraintDescription: must be ARNs and not names; aws ssm get-parameter prints them
  EnrollableGroupPattern:
    Type: String
    Description: The names of the groups that the operator policy may tag as this cluster's; * is a wildcard.
    Default: "*"
    AllowedPattern: '^[^:"\\]{1,255}$'
    ConstraintDescription: must be a group's name with wildcards, such as prod-*, and not an ARN
  PermissionsBoundaryArn:
    Type: String
    Description: A permissions boundary for both roles.
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::(\d{12}|aws):policy/.+)?$'
    ConstraintDescription: must be the ARN of an IAM policy

Conditions:
  HasGroups: !Not [!Equals [!Join [",", !Ref GroupNames], none]]
  HasLaunchHooks: !And [!Condition HasGroups, !Equals [!Ref LaunchHook, "true"]]
  Retains: !Equals [!Ref GroupsRetain, "true"]
  HasGroupTag: !Not [!Equals [!Ref GroupTag, ""]]
  UsesPodIdentity: !Equals [!Ref CreatePodIdentityAssociation, "true"]
  UsesIrsa: !Not [!Equals [!Ref OidcProviderArn, ""]]
  HasLoadBalancerArns: !Not [!Equals [!Join [",", !Ref LoadBalancerArns], ""]]
  HasNodeRoles: !Not [!Equals [!Join [",", !Ref NodeRoleArns], ""]]
  HasImageParameters: !Not [!Equals [!Join [",", !Ref ImageParameterArns], ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]

Resources:
  DeadLetterQueue:
    Type: AWS::SQS::Queue
    # Deleting the stack takes the queues first. That tells the controller, which needs its role to let the last nodes go.
    DependsOn: ControllerPolicy
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letter
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  DeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DeadLetterQueue.Arn
            Condition: { Bool: { aws:SecureTransport: "false" } }

  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Ref AWS::StackName
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 345600
      # Short, so that a Spot warning in the hands of a replica that dies comes round again within its two minutes.
      VisibilityTimeout: 30
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 20

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OurRules
            Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt HealthRule.Arn
                  - !GetAtt LifecycleRule.Arn
                  - !GetAtt RebalanceRule.Arn
                  - !GetAtt RefreshRule.Arn
                  - !GetAtt SpotRule.Arn
                  - !GetAtt StateChangeRule.Arn
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition: { Bool: { aws:SecureTransport: "false" } }

  LifecycleRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-lifecycle
      State: ENABLED
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action, EC2 Instance-launch Lifecycle Action]
        detail: { LifecycleHookName: [lastcall-drain, lastcall-ready] }
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-spot
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning]
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  RebalanceRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-rebalance
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance Rebalance Recommendation]
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  StateChangeRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-state-change
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail: { state: [stopping, stopped, shutting-down, terminated] }
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-health
      State: ENABLED
      EventPattern:
        source: [aws.health]
        # No detail-type, for which the China regions document another name.
        detail: { service: [EC2], eventTypeCategory: [scheduledChange] }
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  RefreshRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-refresh
      State: ENABLED
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [{ prefix: "EC2 Auto Scaling Instance Refresh " }]
      Targets: [{ Id: queue, Arn: !GetAtt Queue.Arn }]

  HookRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-hook
      Description: Lets Auto Scaling send lifecycle messages to lastcall
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: autoscaling.amazonaws.com }
            Action: sts:AssumeRole
            Condition: { StringEquals: { aws:SourceAccount: !Ref AWS::AccountId } }
      Policies:
        - PolicyName: send
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:GetQueueUrl, sqs:SendMessage]
                Resource: !GetAtt Queue.Arn

  # With no controller running, each hook lets its instance go on when the time is up.
  Fn::ForEach::Hooks:
    - Group
    - !Ref GroupNames
    - DrainHook&{Group}:
        Type: AWS::AutoScaling::LifecycleHook
        Condition: HasGroups
        # Deleting it would let go of the instances that it holds, and leave the others with no drain.
        DeletionPolicy: RetainExceptOnCreate
        UpdateReplacePolicy: Retain
        Properties:
          LifecycleHookName: lastcall-drain
          AutoScalingGroupName: !Ref Group
          LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          HeartbeatTimeout: !Ref DrainHookTimeoutSeconds
          DefaultResult: !If [Retains, ABANDON, CONTINUE]
          NotificationTargetARN: !GetAtt Queue.Arn
          RoleARN: !GetAtt HookRole.Arn
      ReadyHook&{Group}:
        Type: AWS::AutoScaling::LifecycleHook
        Condition: HasLaunchHooks
        Properties:
          LifecycleHookName: lastcall-ready
          AutoScalingGroupName: !Ref Group
          LifecycleTransition: autoscaling:EC2_INSTANCE_LAUNCHING
          HeartbeatTimeout: 300
          DefaultResult: CONTINUE
          NotificationTargetARN: !GetAtt Queue.Arn
          RoleARN: !GetAtt HookRole.Arn

  # The next three documents are JSON text, because only there can a parameter be part of a condition's key.
  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-controller
      Description: The lastcall controller
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [
              ${Irsa}
              {
                "Sid": "PodIdentity",
                "Effect": "Allow",
                "Principal": { "Service": "pods.eks.amazonaws.com" },
                "Action": ["sts:AssumeRole", "sts:TagSession"],
                "Condition": {
                  "StringEquals": {
                    "aws:RequestTag/eks-cluster-arn": "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}",
                    "aws:RequestTag/kubernetes-namespace": "${Namespace}",
                    "aws:RequestTag/kubernetes-service-account": "${ServiceAccount}"
                  }
                }
              }
            ]
          }
        - Irsa: !If
            - UsesIrsa
            - !Sub
              - |
                {
                  "Sid": "Irsa",
                  "Effect": "Allow",
                  "Principal": { "Federated": "${OidcProviderArn}" },
                  "Action": "sts:AssumeRoleWithWebIdentity",
                  "Condition": {
                    "StringEquals": {
                      "${Issuer}:aud": "sts.amazonaws.com",
                      "${Issuer}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"
                    }
                  }
                },
              # The added marker gives the list a second item even when the parameter is empty.
              - Issuer: !Select [1, !Split [":oidc-provider/", !Sub "${OidcProviderArn}:oidc-provider/"]]
            - ""

  # With no GroupTag, the statements for it repeat those for the cluster's tag. With any tag but the one named here,
  # the controller could widen its own scope, or vouch for a Node's request to be drained.
  ControllerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: !Sub ${AWS::StackName}-controller
      Description: What lastcall run calls
      Roles: [!Ref ControllerRole]
      PolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [
              {
                "Sid": "Queue",
                "Effect": "Allow",
                "Action": [
                  "sqs:ChangeMessageVisibility",
                  "sqs:DeleteMessage",
                  "sqs:GetQueueAttributes",
                  "sqs:GetQueueUrl",
                  "sqs:ReceiveMessage"
                ],
                "Resource": "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}"
              },
              {
                "Sid": "Read",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:DescribeAutoScalingGroups",
                  "autoscaling:DescribeAutoScalingInstances",
                  "autoscaling:DescribeInstanceRefreshes",
                  "autoscaling:DescribeLifecycleHooks",
                  "autoscaling:DescribeScalingActivities",
                  "autoscaling:DescribeWarmPool",
                  "ec2:DescribeInstances",
                  "ec2:DescribeLaunchTemplateVersions",
                  "ec2:DescribeLaunchTemplates",
                  "elasticloadbalancing:DescribeInstanceHealth",
                  "elasticloadbalancing:DescribeLoadBalancerAttributes",
                  "elasticloadbalancing:DescribeLoadBalancers",
                  "elasticloadbalancing:DescribeTargetGroupAttributes",
                  "elasticloadbalancing:DescribeTargetGroups",
                  "elasticloadbalancing:DescribeTargetHealth"
                ],
                "Resource": "*"
              },
              {
                "Sid": "ImageParameters",
                "Effect": "Allow",
                "Action": ["ssm:GetParameters"],
                "Resource": ["${PublicParameters}", "${OwnParameters}"]
              },
              {
                "Sid": "Balancers",
                "Effect": "Allow",
                "Action": [
                  "elasticloadbalancing:DeregisterInstancesFromLoadBalancer",
                  "elasticloadbalancing:DeregisterTargets",
                  "elasticloadbalancing:RegisterInstancesWithLoadBalancer",
                  "elasticloadbalancing:RegisterTargets"
                ],
                "Resource": ["${Balancers}"]
              },
              {
                "Sid": "GroupsByClusterTag",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:CancelInstanceRefresh",
                  "autoscaling:CompleteLifecycleAction",
                  "autoscaling:RecordLifecycleActionHeartbeat",
                  "autoscaling:ResumeProcesses",
                  "autoscaling:SuspendProcesses",
                  "autoscaling:TerminateInstanceInAutoScalingGroup"
                ],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": { "autoscaling:ResourceTag/kubernetes.io/cluster/${ClusterName}": "*" }
                }
              },
              {
                "Sid": "GroupsByGroupTag",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:CancelInstanceRefresh",
                  "autoscaling:CompleteLifecycleAction",
                  "autoscaling:RecordLifecycleActionHeartbeat",
                  "autoscaling:ResumeProcesses",
                  "autoscaling:SuspendProcesses",
                  "autoscaling:TerminateInstanceInAutoScalingGroup"
                ],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": { "autoscaling:ResourceTag/${TagKey}": "${TagValue}" }
                }
              },
              {
                "Sid": "EnrollByClusterTag",
                "Effect": "Allow",
                "Action": ["autoscaling:PutLifecycleHook"],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": {
                    "autoscaling:ResourceTag/kubernetes.io/cluster/${ClusterName}": "*",
                    "autoscaling:ResourceTag/lastcall/enroll": "*"
                  }
                }
              },
              {
                "Sid": "EnrollByGroupTag",
                "Effect": "Allow",
                "Action": ["autoscaling:PutLifecycleHook"],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": {
                    "autoscaling:ResourceTag/${TagKey}": "${TagValue}",
                    "autoscaling:ResourceTag/lastcall/enroll": "*"
                  }
                }
              },
              {
                "Sid": "AutoRefreshByClusterTag",
                "Effect": "Allow",
                "Action": ["autoscaling:CreateOrUpdateTags", "autoscaling:StartInstanceRefresh"],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": {
                    "autoscaling:ResourceTag/kubernetes.io/cluster/${ClusterName}": "*",
                    "autoscaling:ResourceTag/lastcall/auto-refresh": "*"
                  },
                  "ForAllValues:StringEquals": { "aws:TagKeys": ["lastcall/auto-refresh-tried"] }
                }
              },
              {
                "Sid": "AutoRefreshByGroupTag",
                "Effect": "Allow",
                "Action": ["autoscaling:CreateOrUpdateTags", "autoscaling:StartInstanceRefresh"],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": {
                    "autoscaling:ResourceTag/${TagKey}": "${TagValue}",
                    "autoscaling:ResourceTag/lastcall/auto-refresh": "*"
                  },
                  "ForAllValues:StringEquals": { "aws:TagKeys": ["lastcall/auto-refresh-tried"] }
                }
              }
            ]
          }
        - Groups: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName
          TagKey: !If [HasGroupTag, !Select [0, !Split ["=", !Ref GroupTag]], !Sub "kubernetes.io/cluster/${ClusterName}"]
          TagValue: !Select [1, !Split ["=", !Sub "${GroupTag}=*"]]
          PublicParameters: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          OwnParameters: !If
            - HasImageParameters
            - !Join ['","', !Ref ImageParameterArns]
            - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          Balancers: !If
            - HasLoadBalancerArns
            - !Join ['","', !Ref LoadBalancerArns]
            - !Sub arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:*

  # Attached to nobody here: it is for the people and pipelines that run the commands.
  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: !Sub ${AWS::StackName}-operator
      Description: What the other lastcall commands call
      PolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [
              {
                "Sid": "Queues",
                "Effect": "Allow",
                "Action": ["sqs:GetQueueAttributes", "sqs:GetQueueUrl"],
                "Resource": ["${Queue.Arn}", "${DeadLetterQueue.Arn}"]
              },
              {
                "Sid": "Read",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:DescribeAutoScalingGroups",
                  "autoscaling:DescribeAutoScalingInstances",
                  "autoscaling:DescribeInstanceRefreshes",
                  "autoscaling:DescribeLifecycleHooks",
                  "autoscaling:DescribeScalingActivities",
                  "ec2:DescribeInstances",
                  "ec2:DescribeLaunchTemplateVersions",
                  "ec2:DescribeLaunchTemplates",
                  "elasticloadbalancing:DescribeInstanceHealth",
                  "elasticloadbalancing:DescribeLoadBalancerAttributes",
                  "elasticloadbalancing:DescribeLoadBalancers",
                  "elasticloadbalancing:DescribeTargetGroupAttributes",
                  "elasticloadbalancing:DescribeTargetGroups",
                  "elasticloadbalancing:DescribeTargetHealth"
                ],
                "Resource": "*"
              },
              {
                "Sid": "ImageParameters",
                "Effect": "Allow",
                "Action": ["ssm:GetParameters"],
                "Resource": ["${PublicParameters}", "${OwnParameters}"]
              },
              {
                "Sid": "Balancers",
                "Effect": "Allow",
                "Action": [
                  "elasticloadbalancing:RegisterInstancesWithLoadBalancer",
                  "elasticloadbalancing:RegisterTargets"
                ],
                "Resource": ["${Balancers}"]
              },
              {
                "Sid": "Enroll",
                "Effect": "Allow",
                "Action": ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"],
                "Resource": "${Groups}/${EnrollableGroupPattern}",
                "Condition": {
                  "ForAllValues:StringEquals": {
                    "aws:TagKeys": ["lastcall/enroll", "lastcall/enrolled", "kubernetes.io/cluster/${ClusterName}", "${TagKey}"]
                  }
                }
              },
              ${LaunchStatements}
              {
                "Sid": "PassHookRole",
                "Effect": "Allow",
                "Action": ["iam:PassRole"],
                "Resource": "${HookRole.Arn}",
                "Condition": {
                  "StringEquals": { "iam:PassedToService": "autoscaling.amazonaws.com" }
                }
              },
              {
                "Sid": "GroupsByClusterTag",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:CancelInstanceRefresh",
                  "autoscaling:CreateOrUpdateTags",
                  "autoscaling:DeleteLifecycleHook",
                  "autoscaling:DeleteTags",
                  "autoscaling:PutLifecycleHook",
                  "autoscaling:ResumeProcesses",
                  "autoscaling:RollbackInstanceRefresh",
                  "autoscaling:SetInstanceProtection",
                  "autoscaling:StartInstanceRefresh",
                  "autoscaling:SuspendProcesses",
                  "autoscaling:TerminateInstanceInAutoScalingGroup",
                  "autoscaling:UpdateAutoScalingGroup"
                ],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": { "autoscaling:ResourceTag/kubernetes.io/cluster/${ClusterName}": "*" },
                  "ForAllValues:StringEquals": { "aws:TagKeys": ["lastcall/enrolled", "lastcall/rollout", "lastcall/auto-refresh-tried"] }
                }
              },
              {
                "Sid": "GroupsByGroupTag",
                "Effect": "Allow",
                "Action": [
                  "autoscaling:CancelInstanceRefresh",
                  "autoscaling:CreateOrUpdateTags",
                  "autoscaling:DeleteLifecycleHook",
                  "autoscaling:DeleteTags",
                  "autoscaling:PutLifecycleHook",
                  "autoscaling:ResumeProcesses",
                  "autoscaling:RollbackInstanceRefresh",
                  "autoscaling:SetInstanceProtection",
                  "autoscaling:StartInstanceRefresh",
                  "autoscaling:SuspendProcesses",
                  "autoscaling:TerminateInstanceInAutoScalingGroup",
                  "autoscaling:UpdateAutoScalingGroup"
                ],
                "Resource": "${Groups}/*",
                "Condition": {
                  "StringLike": { "autoscaling:ResourceTag/${TagKey}": "${TagValue}" },
                  "ForAllValues:StringEquals": { "aws:TagKeys": ["lastcall/enrolled", "lastcall/rollout", "lastcall/auto-refresh-tried"] }
                }
              }
            ]
          }
        - Groups: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName
          TagKey: !If [HasGroupTag, !Select [0, !Split ["=", !Ref GroupTag]], !Sub "kubernetes.io/cluster/${ClusterName}"]
          TagValue: !Select [1, !Split ["=", !Sub "${GroupTag}=*"]]
          PublicParameters: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          OwnParameters: !If
            - HasImageParameters
            - !Join ['","', !Ref ImageParameterArns]
            - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          Balancers: !If
            - HasLoadBalancerArns
            - !Join ['","', !Ref LoadBalancerArns]
            - !Sub arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:*
          # Auto Scaling checks the first three when a call names a launch template version. lastcall never calls them itself.
          # Whoever adds a version chooses what runs with the nodes' role, so the last is granted only with them.
          LaunchStatements: !If
            - HasNodeRoles
            - !Sub
              - |
                {
                  "Sid": "LaunchFromTemplates",
                  "Effect": "Allow",
                  "Action": ["ec2:RunInstances"],
                  "Resource": "*",
                  "Condition": {
                    "ArnLike": {
                      "ec2:LaunchTemplate": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"
                    }
                  }
                },
                {
                  "Sid": "TagAtLaunch",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateTags"],
                  "Resource": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*",
                  "Condition": { "StringEquals": { "ec2:CreateAction": "RunInstances" } }
                },
                {
                  "Sid": "PassNodeRoles",
                  "Effect": "Allow",
                  "Action": ["iam:PassRole"],
                  "Resource": ["${NodeRoles}"],
                  "Condition": {
                    "StringEquals": { "iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"] }
                  }
                },
                {
                  "Sid": "PinImages",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateLaunchTemplateVersion"],
                  "Resource": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*",
                  "Condition": { "StringLike": { "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "*" } }
                },
              - NodeRoles: !Join ['","', !Ref NodeRoleArns]
            - ""

  PodIdentityAssociation:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt ControllerRole.Arn

Outputs:
  QueueUrl:
    Description: The chart's queueUrl, and --queue-url.
    Value: !Ref Queue
  QueueArn:
    Description: The target for hooks that you declare yourself.
    Value: !GetAtt Queue.Arn
  DeadLetterQueueUrl:
    Description: Where messages that lastcall cannot read end up.
    Value: !Ref DeadLetterQueue
  HookRoleArn:
    Description: For lastcall enroll --role-arn, and hooks that you declare yourself.
    Value: !GetAtt HookRole.Arn
  ControllerRoleArn:
    Description: The role of the controller's service account.
    Value: !GetAtt ControllerRole.Arn
  ControllerPolicyArn:
    Description: The controller's permissions, for a role of your own.
    Value: !Ref ControllerPolicy
  OperatorPolicyArn:
    Description: Attach it to whoever runs the other commands.
    Value: !Ref OperatorPolicy
